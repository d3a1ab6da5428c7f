// The timeline below the graph: the chosen time range, the buttons that act on it, and the track on
// which it is chosen.

import { type ReactNode, useMemo, useRef } from "react";
import { timeZone } from "../preferences";
import { pluralize } from "../text";
import { edgesByTime } from "../trace/graph";
import type { TraceState } from "../trace/state";
import { changeQuery, updateView } from "../trace/view";
import { useSize } from "../ui/useSize";
import { formatDuration, formatTime, toMillis } from "./format";
import { buildScale } from "./scale";
import { Track } from "./Track";

export function Timeline({ trace }: { trace: TraceState }): ReactNode {
  const { view, unhidden } = trace;
  const trackElement = useRef<HTMLDivElement>(null);
  const zone = timeZone.use();
  const size = useSize(trackElement);
  const starts = useMemo(() => edgesByTime(unhidden).map((edge) => edge.start), [unhidden]);
  const scale = useMemo(() => buildScale(starts), [starts]);
  const from = view.from ?? starts[0];
  const until = view.until ?? starts.at(-1);
  const isNarrowed = view.from ?? view.until;
  return (
    <section className="timeline" aria-label="Timeline">
      <div className="row">
        <strong>Timeline</strong>
        <span className="muted">
          {from && until
            ? `${formatTime(from, zone, "second")}, ${formatDuration(toMillis(until) - toMillis(from))}`
            : pluralize(0, "event")}
        </span>
        <span className="grow" />
        {isNarrowed ? (
          <>
            <button
              className="chip"
              onClick={() =>
                changeQuery({ at: until, since: view.from, from: view.from, until: view.until })
              }
            >
              Trace again in this time
            </button>
            <button
              className="chip"
              onClick={() => updateView({ from: undefined, until: undefined })}
            >
              All times
            </button>
          </>
        ) : (
          <span className="muted">Drag to narrow the trace</span>
        )}
      </div>
      <div className="track" ref={trackElement}>
        {size && starts.length > 0 && <Track trace={trace} scale={scale} width={size.width} />}
      </div>
    </section>
  );
}
