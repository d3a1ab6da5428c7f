import type { Words } from "../api/types";
import { ask, firstQuestions } from "../trace/question";
import type { Stage } from "../trace/stage";

export const SUMMARY = [
  ["entry_points", "Entry points"],
  ["left_host", "What left the host"],
  ["changed", "What was changed"],
] as const;

/** The full view has none, so its story is asked for. */
export async function wordsOf({ scene, view }: Stage): Promise<Words | null> {
  const [story] = firstQuestions({ ...view, view: "story", "max-nodes": undefined });
  return scene.words ?? (await ask(story!)).words ?? null;
}

export function indicatorsOf({ indicators }: Words): string[] {
  return [...indicators.addresses, ...indicators.hashes, ...indicators.paths];
}
