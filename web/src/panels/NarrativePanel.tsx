// The "In words" panel, which tells the trace's story: its summary, its root causes, its impact, the
// inferences behind it, and each step.

import { useQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";
import type { Node } from "../api/types";
import { compareText } from "../text";
import type { MergedGraph } from "../trace/merge";
import type { TraceState } from "../trace/state";
import { Empty, QueryResult } from "../ui/States";
import { RankedCauses, Summary } from "./Attribution";
import { ImpactLists, Indicators } from "./Impact";
import { fetchStory, indicatorsOf, SUMMARY_SECTIONS } from "./narrative";
import { NodeButton } from "./NodeButton";
import { Sentences } from "./Sentences";

/** The root causes of a trace that has no attribution to rank them. */
function UnrankedCauses({ trace }: { trace: TraceState }): ReactNode {
  const { merged } = trace;
  if (merged.rootCauses.size === 0) return null;
  // New executables are listed last, since they must themselves have come from somewhere.
  const sortKey = ({ entry, start }: Node): string => `${entry === "executable"} ${start}`;
  const causes = [...merged.rootCauses].flatMap((id) => merged.nodes.get(id) ?? []);
  causes.sort((a, b) => compareText(sortKey(a), sortKey(b)));
  return (
    <section aria-label="Root causes">
      <h2>Where it began</h2>
      {causes.map((node) => (
        <NodeButton key={node.id} trace={trace} node={node} />
      ))}
    </section>
  );
}

function StorySections({ trace, story }: { trace: TraceState; story: MergedGraph }): ReactNode {
  const { narrative, attribution, impact } = story;
  if (!narrative) return null;
  const indicators = <Indicators values={indicatorsOf(story)} />;
  return (
    <>
      {attribution && <Summary attribution={attribution} sentences={narrative.summary ?? []} />}
      {attribution?.causes.length ? (
        <RankedCauses trace={trace} story={story} causes={attribution.causes} />
      ) : (
        <UnrankedCauses trace={trace} />
      )}
      {impact && <ImpactLists trace={trace} impact={impact} />}
      {impact && indicators}
      <Sentences
        trace={trace}
        title="Inferences"
        note="These links are inferred from the records, and are not recorded flows."
        sentences={narrative.reasons ?? []}
        pageSize={4}
      />
      {SUMMARY_SECTIONS.map(({ key, title }) => (
        <Sentences key={key} trace={trace} title={title} sentences={narrative[key]} pageSize={4} />
      ))}
      <Sentences trace={trace} title="Step by step" sentences={narrative.timeline} pageSize={200} />
      {narrative.timeline.length === 0 && <Empty>Only routine activity was recorded.</Empty>}
      {!impact && indicators}
    </>
  );
}

export function NarrativePanel({ trace }: { trace: TraceState }): ReactNode {
  const { merged } = trace;
  const query = useQuery({
    queryKey: ["narrative", trace.queries],
    queryFn: () => fetchStory(trace),
    enabled: !merged.narrative,
  });
  if (merged.narrative) return <StorySections trace={trace} story={merged} />;
  return (
    <QueryResult query={query}>
      {(story) => <StorySections trace={trace} story={story} />}
    </QueryResult>
  );
}
