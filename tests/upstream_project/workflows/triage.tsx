/** @jsxImportSource smithers-orchestrator */
// A ticket's first word picks what goes wrong. The agent is a fake, so nothing here calls a model.
import { appendFileSync } from "node:fs";
import { ContinueAsNew, createSmithers, Timer } from "smithers-orchestrator";
import { z } from "zod";
import Classify from "../lib/classify.mdx";
import { categoryOf } from "../lib/rules";

const { Workflow, Task, Approval, smithers, outputs } = createSmithers({
  input: z.object({ ticket: z.string(), url: z.string().optional() }),
  classify: z.object({ category: z.string() }),
  lookup: z.object({ tags: z.array(z.object({ name: z.string(), urgent: z.boolean() })) }),
  decision: z.object({ approved: z.boolean() }),
  draft: z.object({ reply: z.string() }),
});

const agent = {
  id: "fake",
  generate: async ({ prompt, abortSignal }: { prompt: string; abortSignal: AbortSignal }) => {
    if (prompt.includes("stall")) await new Promise((_, fail) => abortSignal.addEventListener("abort", fail));
    if (prompt.includes("limited")) throw Object.assign(new Error("slow down"), { name: "AI_APICallError", statusCode: 429 });
    const output = { category: categoryOf(prompt) };
    return { text: JSON.stringify(output), output, usage: { inputTokens: 30, outputTokens: 5 } };
  },
};

async function lookup(ticket: string, url?: string) {
  appendFileSync("looked-up.txt", `${process.pid} ${ticket}\n`);
  const [word, rest] = ticket.split(" ");
  if (url) await fetch(url);
  if (word === "throw") throw new Error("no such order");
  if (word === "key") throw new Error(`rejected ${process.env.SHOP_API_KEY}`);
  if (word === "spawn") Bun.spawnSync(["no-such-program-here"]);
  if (word === "sleep") await Bun.sleep(Number(rest));
  if (word === "spin") while (true);
  if (word === "exit") process.exit(3);
  if (word === "print") console.log("{ not json");
  return { tags: [{ name: "order", urgent: true }, { name: "order", urgent: false }] };
}

export default smithers((ctx) => {
  const { ticket, url } = ctx.input;
  if (ticket === "render") throw new Error("cannot render");
  if (ticket === "unreachable") throw new Error("connect ECONNREFUSED");
  return (
    <Workflow name="triage">
      <Task id="classify" output={outputs.classify} agent={agent} retries={0}>
        <Classify ticket={ticket} />
      </Task>
      <Task id="lookup" output={outputs.lookup} retries={0} continueOnFail={ticket === "tolerate"}>
        {() => lookup(ticket, url)}
      </Task>
      {ticket.startsWith("large") && <Approval id="large" output={outputs.decision} request={{ title: "Refund?" }} />}
      {ticket === "later" && <Timer id="later" duration="1h" />}
      {ticket === "again" && ctx.runId.startsWith("eval-") && <ContinueAsNew state={{}} />}
      <Task id="draft" output={outputs.draft}>
        {{ reply: "Thanks, we are on it." }}
      </Task>
    </Workflow>
  );
});
