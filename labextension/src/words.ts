export function count(number: number, noun: string): string {
  return `${number.toLocaleString('en')} ${noun}${number === 1 ? '' : 's'}`;
}

/** Drops the middle of a long name, since both of its ends tell it from others. */
export function clip(text: string, length = 36): string {
  const letters = [...text];
  if (letters.length <= length) return text;
  const head = Math.floor(length / 3);
  return [...letters.slice(0, head), '…', ...letters.slice(head + 1 - length)].join('');
}

export function figure(value: number | null): string {
  if (value === null) return '–';
  const size = Math.abs(value);
  return size !== 0 && (size < 1e-3 || size >= 1e5)
    ? value.toExponential(1).replace('.0e', 'e')
    : String(value);
}

export function reason(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
