// Control, direction and invisible characters become `\xNN`, as in the terminal. This is done to the
// JSON text of every reply, so that no view can forget it. A target may be written the same way.

const UNSEEN = /\\(?:u[0-9a-fA-F]{4}|.)|[\u007f-\u009f\p{Cf}\p{Zl}\p{Zp}\p{DI}]/gu;

export function visible(text: string): string {
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{DI}]/gu, (character) => {
    const bytes = Array.from(new TextEncoder().encode(character));
    return bytes.map((byte) => `\\x${byte.toString(16).padStart(2, "0")}`).join("");
  });
}

/** `hasLines` is for what analysts have typed. */
export function visibleJson(json: string, hasLines: boolean): string {
  return json.replace(UNSEEN, (found) => {
    if (hasLines && found === "\\n") return found;
    const character = found.startsWith("\\") ? (JSON.parse(`"${found}"`) as string) : found;
    return JSON.stringify(visible(character)).slice(1, -1);
  });
}
