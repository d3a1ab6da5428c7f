// The sections of the "In words" panel that say what a story blames, and how sure that is.

import type { ReactNode } from "react";
import type { Attribution, Sentence } from "../api/types";
import { Time } from "../time/Time";
import { nameOf } from "../trace/labels";
import type { MergedGraph } from "../trace/merge";
import type { TraceState } from "../trace/state";
import { CopyButton } from "../ui/Controls";
import { NodeEntry } from "./NodeEntry";

/** The label of each assessment, and the classes of its tag. */
const ASSESSMENTS: Record<Attribution["assessment"], { label: string; className: string }> = {
  unusual: { label: "Unusual", className: "tag high" },
  undetermined: { label: "Undetermined", className: "tag medium" },
  ordinary: { label: "Ordinary", className: "tag" },
};

const CONFIDENCE_LABELS: Record<Attribution["confidence"], string> = {
  high: "High confidence",
  medium: "Medium confidence",
  low: "Low confidence",
};

type SummaryProps = { attribution: Attribution; sentences: Sentence[] };

export function Summary({ attribution, sentences }: SummaryProps): ReactNode {
  const { assessment, confidence, baseline_is_young, causes } = attribution;
  const { label, className } = ASSESSMENTS[assessment];
  const texts = sentences.map((sentence) => sentence.text);
  return (
    <section className="summary" aria-label="Summary">
      <h2>Summary {texts.length > 0 && <CopyButton subject="summary" text={texts.join(" ")} />}</h2>
      <div className="row">
        <span className={className}>{label}</span>
        {/* The confidence is that of the first cause, and a trace of effects may have none. */}
        {causes.length > 0 && (
          <span className={confidence === "low" ? "tag medium" : "tag"}>
            {CONFIDENCE_LABELS[confidence]}
          </span>
        )}
        {baseline_is_young && <span className="tag">Young baseline</span>}
      </div>
      <p>
        {texts.map((text, index) => (
          <span key={index} className="prose">
            {text}{" "}
          </span>
        ))}
      </p>
    </section>
  );
}

type CausesProps = { trace: TraceState; story: MergedGraph; causes: Attribution["causes"] };

/** The most likely root cause and then its rivals, each with the reason for which it is blamed. */
export function RankedCauses({ trace, story, causes }: CausesProps): ReactNode {
  return (
    <section aria-label="Root causes">
      <h2>Where it began</h2>
      <ol className="entries">
        {causes.map(({ id, kind, time, reason }, rank) => {
          const node = story.nodes.get(id);
          return (
            <li key={rank}>
              <NodeEntry trace={trace} id={id}>
                <strong>{rank === 0 ? "Most likely:" : "Rival:"}</strong> {kind}{" "}
                <span className="recorded">{node ? nameOf(node) : id}</span>{" "}
                <Time value={time} precision="clock" />{" "}
                <span className="prose reason">{reason}</span>
              </NodeEntry>
            </li>
          );
        })}
      </ol>
    </section>
  );
}
