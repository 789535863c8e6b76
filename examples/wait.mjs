#!/usr/bin/env node
// Many jobs in one process. Each waits for as many milliseconds as its payload says.
//
//   drainq-consumer waits --persistent --channel --per-process 1000 -- examples/wait.mjs
//   seq 1000 | drainq submit waits --wait
import { Socket } from "node:net";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const channel = new Socket({ fd: Number(process.env.DRAINQ_FD) });
const send = (message) => channel.write(JSON.stringify(message) + "\n");
const running = new Map();

// Your own work goes here. Pass `signal` on to fetch() and the like, so that a job can be stopped.
async function work(job, signal) {
  if (!/^\d+$/.test(job.payload)) throw new Error("the payload is not a number");
  send({ id: job.id, log: `waiting for ${job.payload} ms` });
  await sleep(Number(job.payload), undefined, { signal });
  return `waited ${job.payload} ms`;
}

async function run(job) {
  const stopper = new AbortController();
  running.set(job.id, stopper);
  try {
    // JSON has no undefined, and an answer needs its output.
    const output = await work(job, stopper.signal);
    send({ id: job.id, output: output === undefined ? "" : output });
  } catch (error) {
    send({ id: job.id, ...(stopper.signal.aborted ? { stopped: true } : { error: String(error) }) });
  }
  running.delete(job.id);
}

send({ ready: true });
for await (const line of createInterface({ input: channel })) {
  const message = JSON.parse(line);
  if (message.stop) running.get(message.id)?.abort();
  else run(message);
}
