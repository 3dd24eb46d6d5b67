// A support bot with a hand-written tool loop. Usage: node node_script.mjs QUESTION

const orders = new Map([["A-1002", "shipped"]]);
const getOrder = {
  name: "get_order",
  description: "Get the status of an order.",
  parameters: { type: "object", properties: { order_id: { type: "string" } }, required: ["order_id"] },
};

async function ask(messages) {
  const baseUrl = process.env.OPENAI_BASE_URL ?? "https://api.openai.com/v1";
  const response = await fetch(`${baseUrl}/chat/completions`, {
    method: "POST",
    headers: { Authorization: `Bearer ${process.env.OPENAI_API_KEY}`, "Content-Type": "application/json" },
    body: JSON.stringify({ model: "gpt-4.1-mini", messages, tools: [{ type: "function", function: getOrder }] }),
  });
  if (!response.ok) throw new Error(await response.text());
  return (await response.json()).choices[0].message;
}

const messages = [
  { role: "system", content: "You answer questions about orders." },
  { role: "user", content: process.argv[2] },
];
let reply;
while ((reply = await ask(messages)).tool_calls?.length) {
  messages.push(reply);
  for (const call of reply.tool_calls) {
    const { order_id } = JSON.parse(call.function.arguments);
    messages.push({ role: "tool", tool_call_id: call.id, content: orders.get(order_id) ?? "not found" });
  }
}
console.log(reply.content);
