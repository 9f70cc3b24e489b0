/** Lays a view out, as `gradviz/render/geometry.py` does. Graphviz sees sizes, never text. */

import type { Geometry, Group, Point, Report } from '../model/report';
import type { View } from '../model/view';
import { theme } from '../theme';
import { labelOf } from './labels';

/** The part of Graphviz's `json0` that is read here. */
export interface LaidOut {
  bb: string;
  objects?: { name: string; bb?: string; pos?: string; width?: string; height?: string }[];
  edges?: { tail: number; head: number; pos?: string; lp?: string }[];
}

export type Engine = (dot: string) => Promise<LaidOut>;

const ruler = document.createElement('canvas').getContext('2d');

function textWidth(text: string, size: number, bold = false): number {
  if (!ruler) return text.length * size * 0.6;
  ruler.font = `${bold ? 'bold ' : ''}${size}px ${theme.sans}`;
  return ruler.measureText(text).width;
}

function space(width: number, height: number): string {
  const size = `fixedsize="true" width="${Math.round(width)}" height="${height}"`;
  return `<<table border="0" cellpadding="0" cellspacing="0" ${size}><tr><td></td></tr></table>>`;
}

export function toDot(report: Report, view: View): string {
  const lines = Object.entries(theme.layout).map(([name, value]) => `${name}=${value}`);
  lines.push('node [shape=box fixedsize=true label=""]', 'edge [arrowsize=0.6 weight=2000]');
  const write = (frame?: Group) => {
    for (const box of view.boxes.filter((box) => box.frame === frame)) {
      const { shape, state, title, note } = labelOf(box, report);
      const padding = shape === 'group' ? 44 : state === 'cut' ? 30 : 24;
      const width = Math.max(textWidth(title, 13, true), textWidth(note, 11), 24) + padding;
      lines.push(`${box.item.item} [width=${width / 72} height=${(note ? 40 : 26) / 72}]`);
      if (shape === 'loss' && !frame && !view.arrows.some(({ tail }) => tail === box)) {
        lines.push(`{ rank=sink ${box.item.item} }`);
      }
    }
    for (const { group } of view.outlines.filter((outline) => outline.frame === frame)) {
      const label = space(textWidth(group.title, 11, true) + 24, 8);
      lines.push(`subgraph cluster${group.item} { label=${label} labeljust=l margin=10`);
      write(group);
      lines.push('}');
    }
  };
  write();
  for (const { tail, head, label, changes } of view.arrows) {
    const width = textWidth(label, 10.5, changes) + 10;
    lines.push(`${tail.item.item} -> ${head.item.item} [label=${space(width, 12)}]`);
  }
  return `digraph {\n${lines.join('\n')}\n}`;
}

export function readLayout({ bb, objects = [], edges = [] }: LaidOut): Geometry {
  const numbers = (text: string) => text.split(',').map(Number);
  const [, , width = 0, height = 0] = numbers(bb);
  const point = (text: string): Point => {
    const [x = 0, y = 0] = numbers(text).slice(-2);
    return [x, height - y];
  };
  const geometry: Geometry = { width, height, rects: {}, routes: {} };
  for (const shape of objects) {
    const item = Number(shape.name.replace('cluster', ''));
    if (shape.pos) {
      const [x, y] = point(shape.pos);
      const [wide, tall] = [Number(shape.width) * 72, Number(shape.height) * 72];
      geometry.rects[item] = [x - wide / 2, y - tall / 2, wide, tall];
    } else if (shape.bb && shape.name.startsWith('cluster')) {
      const [left = 0, bottom = 0, right = 0, top = 0] = numbers(shape.bb);
      geometry.rects[item] = [left, height - top, right - left, top - bottom];
    }
  }
  for (const { tail, head, pos, lp } of edges) {
    const [tip, ...curve] = pos?.trim().split(/\s+/).map(point) ?? [];
    const key = `${objects[tail]?.name}>${objects[head]?.name}`;
    if (tip) geometry.routes[key] = [curve, tip, lp ? point(lp) : null];
  }
  return geometry;
}
