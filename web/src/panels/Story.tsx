import { useQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";
import type { Node, Sentence, Words } from "../api/types";
import { zone } from "../preferences";
import { compare } from "../text";
import { formatTime } from "../time/format";
import { Time } from "../time/Time";
import type { Stage } from "../trace/stage";
import { select } from "../trace/view";
import { Copy } from "../ui/Controls";
import { Paged } from "../ui/Paged";
import { Awaited, Empty } from "../ui/States";
import { NodeButton } from "./NodeButton";
import { indicatorsOf, SUMMARY, wordsOf } from "./words";

type Props = { stage: Stage; title: string; sentences: Sentence[]; size: number };

function Sentences({ stage, title, sentences, size }: Props): ReactNode {
  const [{ view, shown }, times] = [stage, zone.use()];
  const isShown = ({ nodes }: Sentence): boolean => nodes.every((id) => shown.nodes.has(id));
  const line = ({ time, text }: Sentence): string => `${formatTime(time, times, "exact")} ${text}`;
  const subject = ({ nodes }: Sentence): string | undefined =>
    nodes.findLast((id) => id !== view.select && shown.nodes.has(id));
  if (sentences.length === 0) return null;
  return (
    <section>
      <h2>
        {title} <Copy what={title.toLowerCase()} text={() => sentences.map(line).join("\n")} />
      </h2>
      <Paged items={sentences} size={size}>
        {(some) => (
          <ol className="sentences">
            {some.map((sentence, at) => (
              <li key={at}>
                <button
                  className={isShown(sentence) ? undefined : "absent"}
                  aria-current={sentence.nodes.includes(view.select ?? "")}
                  onClick={() => select(subject(sentence))}
                >
                  <Time of={sentence.time} to="clock" />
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

function Told({ stage, words }: { stage: Stage; words: Words }): ReactNode {
  const [{ scene }, indicators] = [stage, indicatorsOf(words)];
  // New code has itself come from somewhere.
  const rank = ({ entry, start }: Node): string => `${entry === "executable"} ${start}`;
  const causes = [...scene.rootCauses].flatMap((id) => scene.nodes.get(id) ?? []);
  causes.sort((a, b) => compare(rank(a), rank(b)));
  return (
    <>
      {scene.rootCauses.size > 0 && (
        <section aria-label="Root causes">
          <h2>Where it began</h2>
          {causes.map((node) => (
            <NodeButton key={node.id} stage={stage} node={node} />
          ))}
        </section>
      )}
      {SUMMARY.map(([part, title]) => (
        <Sentences key={part} stage={stage} title={title} sentences={words[part]} size={4} />
      ))}
      <Sentences stage={stage} title="Step by step" sentences={words.timeline} size={200} />
      {words.timeline.length === 0 && <Empty>Nothing but routine is recorded of this.</Empty>}
      {indicators.length > 0 && (
        <section>
          <h2>
            Indicators <Copy what="indicators" text={indicators.join("\n")} />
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

export function Story({ stage }: { stage: Stage }): ReactNode {
  const { words } = stage.scene;
  const query = useQuery({
    queryKey: ["words", stage.questions],
    queryFn: () => wordsOf(stage),
    enabled: !words,
  });
  if (words) return <Told stage={stage} words={words} />;
  return (
    <Awaited query={query}>{(found) => found && <Told stage={stage} words={found} />}</Awaited>
  );
}
