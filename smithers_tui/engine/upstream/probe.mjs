// Run by bun. Lists a workflow's own files and, unless told to "scan" only, imports it as upstream's command does.
// The answer goes to a file descriptor, since the workflow may print.
import { readFileSync, writeFileSync } from "node:fs";
import { dirname, extname } from "node:path";

const [workflow, upstream, mode, descriptor] = process.argv.slice(2);
const LOADERS = { ".tsx": "tsx", ".ts": "ts", ".mts": "ts", ".cts": "ts", ".jsx": "jsx", ".js": "jsx", ".mjs": "js", ".cjs": "js" };
const files = new Set([workflow]);
const answer = { outputs: [], environment: { ...process.env } };
let reading = workflow;

function importsOf(file) {
  const loader = LOADERS[extname(file)];
  if (loader) return new Bun.Transpiler({ loader }).scanImports(readFileSync(file)).map(({ path }) => path);
  if (extname(file) !== ".mdx") return [];
  return [...readFileSync(file, "utf8").matchAll(/^(?:import|export)\b[^"']*["']([^"'\n]+)["']/gm)].map((found) => found[1]);
}

function resolved(name, from) {
  try {
    return Bun.resolveSync(name, dirname(from));
  } catch {
    return ""; // The import may be optional. If it is not, importing the workflow says so.
  }
}

function explain(error) {
  const first = error?.errors?.[0] ?? error;
  const frame = String(first?.stack).match(/(\/[^\s()]+):(\d+):\d+/g)?.find((at) => files.has(at.split(":")[0]));
  const position = first?.position && `${files.has(first.position.file) ? first.position.file : reading}:${first.position.line}`;
  return `${position || frame?.replace(/:\d+$/, "") || workflow}: the workflow does not load: ${first?.message ?? first}`;
}

try {
  for (reading of files) {
    for (const name of importsOf(reading)) {
      const path = resolved(name, reading);
      if (path.startsWith("/") && !path.includes("/node_modules/")) files.add(path);
    }
  }
  reading = workflow;
  if (mode !== "scan") {
    (await import(Bun.resolveSync(upstream, dirname(workflow)))).mdxPlugin();
    const built = (await import(workflow)).default;
    if (typeof built?.build !== "function") throw new Error("its default export must be made by smithers(...).");
    answer.outputs = [...(built.schemaRegistry?.keys() ?? [])];
  }
} catch (error) {
  answer.error = explain(error);
}
writeFileSync(Number(descriptor), JSON.stringify({ ...answer, files: [...files] }));
process.exit(0);
