// The Details panel for a link: each flow between its two nodes, with its times and qualifiers.

import type { ReactNode } from "react";
import type { Edge } from "../api/types";
import { timeZone } from "../preferences";
import { pluralize } from "../text";
import { formatDuration, formatTime, toMillis } from "../time/format";
import type { Link } from "../trace/graph";
import { nameOf, qualifiersOf, verbOf } from "../trace/labels";
import type { TraceState } from "../trace/state";
import { CopyButton } from "../ui/Controls";
import { type Field, Fields } from "../ui/Fields";
import { Paged } from "../ui/Paged";
import { NodeButton } from "./NodeButton";

function Flow({ trace, edge }: { trace: TraceState; edge: Edge }): ReactNode {
  const [cause, effect] = [edge.cause, edge.effect].map((id) => trace.merged.nodes.get(id)!);
  const zone = timeZone.use();
  const { start, end } = edge;
  const timeFields: Field[] = [[start === end ? "At" : "From", formatTime(start, zone, "exact")]];
  if (start !== end) {
    timeFields.push(
      ["Until", formatTime(end, zone, "exact")],
      ["For", formatDuration(toMillis(end) - toMillis(start))],
    );
  }
  return (
    <section className="flow">
      <p className="prose">
        {nameOf(cause!)} <strong>{verbOf(edge, cause)}</strong> {nameOf(effect!)}.
      </p>
      <Fields fields={[...timeFields, ["Relation", `${edge.relation} (${edge.op})`]]} />
      {qualifiersOf(edge).map(({ name, explanation }) => (
        <p key={name} className="muted">
          <span className="tag">{name}</span> {explanation}
        </p>
      ))}
    </section>
  );
}

export function LinkDetails({ trace, link }: { trace: TraceState; link: Link }): ReactNode {
  return (
    <>
      <header>
        <h2 className="subject">
          <span className="grow">{pluralize(link.edges.length, "flow")} between</span>
          <CopyButton subject="as JSON" text={() => JSON.stringify(link.edges, null, 2)} />
        </h2>
        <NodeButton trace={trace} node={trace.merged.nodes.get(link.cause)} />
        <NodeButton trace={trace} node={trace.merged.nodes.get(link.effect)} />
        <p className="muted">A flow means that its cause may have influenced its effect.</p>
      </header>
      <Paged items={link.edges} pageSize={20}>
        {(shownEdges) =>
          shownEdges.map((edge, index) => <Flow key={index} trace={trace} edge={edge} />)
        }
      </Paged>
    </>
  );
}
