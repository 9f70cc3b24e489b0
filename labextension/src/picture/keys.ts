/** Moves the keyboard's focus about the picture. */

const DIRECTIONS: Record<string, [number, number]> = {
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
};

function middle(element: Element): [number, number] {
  const { x, y, width, height } = element.getBoundingClientRect();
  return [x + width / 2, y + height / 2];
}

/** The nearest of `all` in the direction of an arrow key; `from` itself if there is none. */
export function neighbour<T extends Element>(
  from: T,
  all: Iterable<T>,
  key: string,
): T | undefined {
  const direction = DIRECTIONS[key];
  if (!direction) return undefined;
  const [x, y] = middle(from);
  let [best, least] = [from, Infinity];
  for (const other of all) {
    const [otherX, otherY] = middle(other);
    const ahead = (otherX - x) * direction[0] + (otherY - y) * direction[1];
    const aside = Math.abs((otherX - x) * direction[1] + (otherY - y) * direction[0]);
    const cost = ahead + aside * (direction[0] ? 6 : 0.3);
    if (ahead > 2 && cost < least) [best, least] = [other, cost];
  }
  return best;
}
