import type { ReactNode } from "react";
import type { Edge } from "../api/types";
import { zone } from "../preferences";
import { count } from "../text";
import { duration, formatTime, instant } from "../time/format";
import { doubtsOf, nameOf, verbOf } from "../trace/names";
import type { Link } from "../trace/scene";
import type { Stage } from "../trace/stage";
import { Copy } from "../ui/Controls";
import { Fields } from "../ui/Fields";
import { Paged } from "../ui/Paged";
import { NodeButton } from "./NodeButton";

function Flow({ stage, edge }: { stage: Stage; edge: Edge }): ReactNode {
  const [cause, effect] = [edge.cause, edge.effect].map((id) => stage.scene.nodes.get(id)!);
  const [times, { start, end }] = [zone.use(), edge];
  const when: [string, string][] = [
    [start === end ? "At" : "From", formatTime(start, times, "exact")],
  ];
  if (start !== end) {
    when.push(
      ["Until", formatTime(end, times, "exact")],
      ["For", duration(instant(end) - instant(start))],
    );
  }
  return (
    <section className="flow">
      <p className="prose">
        {nameOf(cause!)} <strong>{verbOf(edge, cause)}</strong> {nameOf(effect!)}.
      </p>
      <Fields of={[...when, ["Relation", `${edge.relation} (${edge.op})`]]} />
      {doubtsOf(edge).map(([name, text]) => (
        <p key={name} className="muted">
          <span className="tag">{name}</span> {text}
        </p>
      ))}
    </section>
  );
}

export function LinkDetails({ stage, link }: { stage: Stage; link: Link }): ReactNode {
  return (
    <>
      <header>
        <h2 className="subject">
          <span className="grow">{count(link.edges.length, "flow")} between</span>
          <Copy what="as JSON" text={() => JSON.stringify(link.edges, null, 2)} />
        </h2>
        <NodeButton stage={stage} node={stage.scene.nodes.get(link.cause)} />
        <NodeButton stage={stage} node={stage.scene.nodes.get(link.effect)} />
        <p className="muted">A flow means that its cause may have influenced its effect.</p>
      </header>
      <Paged items={link.edges} size={20}>
        {(some) => some.map((edge, at) => <Flow key={at} stage={stage} edge={edge} />)}
      </Paged>
    </>
  );
}
