// Runs an agent twice against the mock, and exports its spans to where the environment says.
const { createAnthropic } = require("@ai-sdk/anthropic");
const { createOpenAI } = require("@ai-sdk/openai");
const { OTLPTraceExporter } = require("@opentelemetry/exporter-trace-otlp-http");
const { NodeTracerProvider, SimpleSpanProcessor } = require("@opentelemetry/sdk-trace-node");
const { generateText, stepCountIs, streamText, tool } = require("ai");
const { z } = require("zod");

const exporter = new OTLPTraceExporter();
const provider = new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
provider.register();

const server = { baseURL: `${process.env.MOCK}/v1`, apiKey: "dummy" };
const agent = {
  prompt: "When is high tide?",
  tools: { tide: tool({ inputSchema: z.object({ port: z.string() }), execute: async ({ port }) => `At six in ${port}` }) },
  stopWhen: stepCountIs(3),
  experimental_telemetry: { isEnabled: true },
};

async function main() {
  await generateText({ ...agent, model: createOpenAI(server).chat("gpt-4o") });
  await streamText({ ...agent, model: createAnthropic(server)("claude-sonnet-4-5") }).consumeStream();
  await provider.shutdown();
}

main();
