/** Such as "1 gap" and "2,000 gaps". */
export function count(number: number, noun: string, plural = `${noun}s`): string {
  return `${number.toLocaleString("en")} ${number === 1 ? noun : plural}`;
}

/** The server's messages start in lower case. One that starts with a path or a target stays so. */
export function sentence(text: string): string {
  return text.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase());
}

export function clipEnd(text: string, most: number): string {
  const characters = [...text.slice(0, 2 * most + 1)];
  return characters.length > most ? `${characters.slice(0, most - 1).join("")}…` : text;
}

export function clipStart(text: string, most: number): string {
  const characters = [...text.slice(-2 * most - 1)];
  return characters.length > most ? `…${characters.slice(1 - most).join("")}` : text;
}

/** Times have one length, so they sort as text. */
export function compare(a: string, b: string): number {
  return a < b ? -1 : a > b ? 1 : 0;
}
