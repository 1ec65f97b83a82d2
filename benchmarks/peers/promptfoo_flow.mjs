// The workload, for promptfoo: a custom provider, which is how it chains calls. Plain fetch is its cheapest client.

async function ask(content) {
  const reply = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ model: process.env.BENCH_MODEL, messages: [{ role: "user", content }] }),
  });
  return (await reply.json()).choices[0].message.content;
}

export default class Chain {
  id() {
    return "chain";
  }

  async callApi(prompt) {
    const decision = await ask(`Decide what to do about: ${await ask(prompt)}`);
    return { output: await ask(`Draft a reply to: ${decision}`) };
  }
}
