// Escapes control, direction and invisible characters as `\xNN`, as the command line does. The
// client does this to the JSON text of every response, so that no view can forget it. The server
// accepts the same escapes in a target.

/** Matches a JSON escape sequence, or an invisible character that JSON allows unescaped. */
const ESCAPE_OR_INVISIBLE = /\\(?:u[0-9a-fA-F]{4}|.)|[\u007f-\u009f\p{Cf}\p{Zl}\p{Zp}\p{DI}]/gu;

/** Replaces each invisible character by the `\xNN` escapes of its UTF-8 bytes. */
export function escapeInvisible(text: string): string {
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{DI}]/gu, (character) => {
    const bytes = Array.from(new TextEncoder().encode(character));
    return bytes.map((byte) => `\\x${byte.toString(16).padStart(2, "0")}`).join("");
  });
}

/**
 * Applies `escapeInvisible` to every string of a JSON document, without parsing the document.
 * `keepNewlines` is for text whose line breaks are meant, such as analysts' notes.
 */
export function escapeInvisibleInJson(json: string, keepNewlines: boolean): string {
  return json.replace(ESCAPE_OR_INVISIBLE, (match) => {
    if (keepNewlines && match === "\\n") return match;
    const character = match.startsWith("\\") ? (JSON.parse(`"${match}"`) as string) : match;
    return JSON.stringify(escapeInvisible(character)).slice(1, -1);
  });
}
