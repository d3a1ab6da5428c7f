// Gets a trace's narrative, for the "In words" panel and for the exported report.

import type { Narrative } from "../api/types";
import { fetchTrace, initialQueries } from "../trace/queries";
import type { TraceState } from "../trace/state";

/** The lists of sentences that summarize a narrative, and their headings. */
export const SUMMARY_SECTIONS = [
  { key: "entry_points", title: "Entry points" },
  { key: "left_host", title: "What left the host" },
  { key: "changed", title: "What was changed" },
] as const;

/** Returns the trace's narrative. A full view has none, so the same trace is run as a story. */
export async function fetchNarrative({ merged, view }: TraceState): Promise<Narrative | null> {
  const [storyQuery] = initialQueries({ ...view, view: "story", "max-nodes": undefined });
  return merged.narrative ?? (await fetchTrace(storyQuery!)).words ?? null;
}

/** Returns the narrative's indicators of compromise as one list. */
export function indicatorsOf({ indicators }: Narrative): string[] {
  return [...indicators.addresses, ...indicators.hashes, ...indicators.paths];
}
