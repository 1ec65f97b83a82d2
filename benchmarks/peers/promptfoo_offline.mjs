// With telemetry off, promptfoo still posts one event to say so. This answers it in the process, so nothing leaves.

const send = globalThis.fetch;
const provider = process.env.OPENAI_BASE_URL;

globalThis.fetch = async (target, options) =>
  String(target.url ?? target).startsWith(provider) ? send(target, options) : new Response(null, { status: 204 });
