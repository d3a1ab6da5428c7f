// The "In words" panel, which tells the trace's story in sentences: its root causes, a summary,
// each step, and the indicators.

import { useQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";
import type { Narrative, Node, Sentence } from "../api/types";
import { timeZone } from "../preferences";
import { compareText } from "../text";
import { formatTime } from "../time/format";
import { Time } from "../time/Time";
import type { TraceState } from "../trace/state";
import { select } from "../trace/view";
import { CopyButton } from "../ui/Controls";
import { Paged } from "../ui/Paged";
import { Empty, QueryResult } from "../ui/States";
import { fetchNarrative, indicatorsOf, SUMMARY_SECTIONS } from "./narrative";
import { NodeButton } from "./NodeButton";

type SentencesProps = { trace: TraceState; title: string; sentences: Sentence[]; pageSize: number };

function Sentences({ trace, title, sentences, pageSize }: SentencesProps): ReactNode {
  const { view, shown } = trace;
  const zone = timeZone.use();
  const isShown = ({ nodes }: Sentence): boolean => nodes.every((id) => shown.nodes.has(id));
  const toTextLine = ({ time, text }: Sentence): string =>
    `${formatTime(time, zone, "exact")} ${text}`;
  // A click selects the sentence's last node that is shown and not already selected.
  const nodeToSelect = ({ nodes }: Sentence): string | undefined =>
    nodes.findLast((id) => id !== view.select && shown.nodes.has(id));
  if (sentences.length === 0) return null;
  return (
    <section>
      <h2>
        {title}{" "}
        <CopyButton
          subject={title.toLowerCase()}
          text={() => sentences.map(toTextLine).join("\n")}
        />
      </h2>
      <Paged items={sentences} pageSize={pageSize}>
        {(shownSentences) => (
          <ol className="sentences">
            {shownSentences.map((sentence, index) => (
              <li key={index}>
                <button
                  className={isShown(sentence) ? undefined : "absent"}
                  aria-current={sentence.nodes.includes(view.select ?? "")}
                  onClick={() => select(nodeToSelect(sentence))}
                >
                  <Time value={sentence.time} precision="clock" />
                  <span className="prose">{sentence.text}</span>
                </button>
              </li>
            ))}
          </ol>
        )}
      </Paged>
    </section>
  );
}

function NarrativeSections({
  trace,
  narrative,
}: {
  trace: TraceState;
  narrative: Narrative;
}): ReactNode {
  const { merged } = trace;
  const indicators = indicatorsOf(narrative);
  // New executables are listed last, since they must themselves have come from somewhere.
  const sortKey = ({ entry, start }: Node): string => `${entry === "executable"} ${start}`;
  const causes = [...merged.rootCauses].flatMap((id) => merged.nodes.get(id) ?? []);
  causes.sort((a, b) => compareText(sortKey(a), sortKey(b)));
  return (
    <>
      {merged.rootCauses.size > 0 && (
        <section aria-label="Root causes">
          <h2>Where it began</h2>
          {causes.map((node) => (
            <NodeButton key={node.id} trace={trace} node={node} />
          ))}
        </section>
      )}
      {SUMMARY_SECTIONS.map(({ key, title }) => (
        <Sentences key={key} trace={trace} title={title} sentences={narrative[key]} pageSize={4} />
      ))}
      <Sentences trace={trace} title="Step by step" sentences={narrative.timeline} pageSize={200} />
      {narrative.timeline.length === 0 && <Empty>Only routine activity was recorded.</Empty>}
      {indicators.length > 0 && (
        <section>
          <h2>
            Indicators <CopyButton subject="indicators" text={indicators.join("\n")} />
          </h2>
          <ul className="plain recorded">
            {indicators.map((indicator) => (
              <li key={indicator}>{indicator}</li>
            ))}
          </ul>
        </section>
      )}
    </>
  );
}

export function NarrativePanel({ trace }: { trace: TraceState }): ReactNode {
  const { narrative } = trace.merged;
  const query = useQuery({
    queryKey: ["narrative", trace.queries],
    queryFn: () => fetchNarrative(trace),
    enabled: !narrative,
  });
  if (narrative) return <NarrativeSections trace={trace} narrative={narrative} />;
  return (
    <QueryResult query={query}>
      {(fetched) => fetched && <NarrativeSections trace={trace} narrative={fetched} />}
    </QueryResult>
  );
}
