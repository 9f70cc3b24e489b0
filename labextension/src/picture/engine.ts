/** Graphviz in a Web Worker, so that unfolding needs no kernel and never freezes the page. */

import { gunzip } from '../model/payload';
import type { Engine, LaidOut } from './geometry';

const TIMEOUT_S = 10;

const SERVE = `
const viz = Viz.instance();
onmessage = async ({ data, ports: [port] }) => {
  try {
    port.postMessage({ layout: (await viz).renderString(data, { format: 'json0' }) });
  } catch (error) {
    port.postMessage({ error: String(error) });
  }
};`;

/** `load` gives the gzipped script of Viz.js. It is first called when a layout is needed. */
export function workerEngine(load: () => Promise<Blob>): Engine {
  let running: Promise<Worker> | undefined;
  const start = async () => {
    const script = new Blob([await gunzip(await load()), SERVE], { type: 'text/javascript' });
    return new Worker(URL.createObjectURL(script));
  };
  return async (dot) => {
    running ??= start();
    const mine = running;
    try {
      return await ask(await mine, dot);
    } catch (error) {
      if (running === mine) running = undefined;
      (await mine).terminate();
      throw error;
    }
  };
}

function ask(worker: Worker, dot: string): Promise<LaidOut> {
  return new Promise((resolve, reject) => {
    const late = new Error(`Graphviz took more than ${TIMEOUT_S} s`);
    const timer = setTimeout(() => reject(late), TIMEOUT_S * 1000);
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = ({ data }) => {
      clearTimeout(timer);
      port1.close();
      if (data.error) reject(new Error(data.error));
      else resolve(JSON.parse(data.layout));
    };
    worker.postMessage(dot, [port2]);
  });
}
