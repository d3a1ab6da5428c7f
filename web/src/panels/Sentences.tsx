// A titled list of a story's sentences, each of which selects the nodes that it mentions.

import type { ReactNode } from "react";
import type { Sentence } from "../api/types";
import { timeZone } from "../preferences";
import { formatTime } from "../time/format";
import { Time } from "../time/Time";
import type { TraceState } from "../trace/state";
import { select } from "../trace/view";
import { CopyButton } from "../ui/Controls";
import { Paged } from "../ui/Paged";

type Props = {
  trace: TraceState;
  title: string;
  /** A remark on all of the sentences, which is shown under the title. */
  note?: string;
  sentences: Sentence[];
  pageSize: number;
};

export function Sentences({ trace, title, note, sentences, pageSize }: Props): ReactNode {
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
    <section aria-label={title}>
      <h2>
        {title}{" "}
        <CopyButton
          subject={title.toLowerCase()}
          text={() => sentences.map(toTextLine).join("\n")}
        />
      </h2>
      {note && <p className="remark">{note}</p>}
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
