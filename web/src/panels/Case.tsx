import { useMutation, useQuery } from "@tanstack/react-query";
import { type ReactNode, useMemo, useState } from "react";
import { go } from "../address";
import { api, body, queries } from "../api/client";
import type { Enriched, Investigation } from "../api/types";
import { stored } from "../stored";
import { Time } from "../time/Time";
import { nameOf } from "../trace/names";
import type { Stage } from "../trace/stage";
import { change, readView, writeView } from "../trace/view";
import { passFocus } from "../ui/focus";
import { Awaited, Failure } from "../ui/States";
import { NodeButton } from "./NodeButton";

export function investigationOf(id: string): Promise<Investigation> {
  return body(api.GET("/api/v1/investigations/{id}", { params: { path: { id } } }));
}

export function addressOf({ id, query }: Investigation): string {
  return writeView({ ...readView(query), case: id, panel: "case" });
}

function currentQuery(): string {
  return writeView({ ...readView(location.search), case: undefined, panel: "story" }).slice(1);
}

function remember(saved: Investigation): void {
  queries.setQueryData(["investigation", saved.id], saved);
}

function Unsaved({
  title: first,
  incident,
}: {
  title: string;
  incident?: string | null;
}): ReactNode {
  const [title, setTitle] = useState(first);
  const save = useMutation({
    mutationFn: () =>
      body(
        api.POST("/api/v1/investigations", { body: { title, incident, query: currentQuery() } }),
      ),
    onSuccess(saved) {
      remember(saved);
      change({ case: saved.id }, "replace");
      passFocus("textarea");
    },
  });
  return (
    <form
      className="stack"
      onSubmit={(event) => {
        event.preventDefault();
        save.mutate();
      }}
    >
      <p className="muted">Save this view, and add notes to it. All analysts can see it.</p>
      <label>
        Title
        <input required value={title} onChange={(event) => setTitle(event.target.value)} />
      </label>
      <button className="primary" disabled={save.isPending}>
        Save investigation
      </button>
      <Failure error={save.error} />
    </form>
  );
}

function Saved({ stage, saved }: { stage: Stage; saved: Investigation }): ReactNode {
  const { id, title, incident, author, updated, notes } = saved;
  // Choosing the node that a note is about leaves this panel.
  const draft = useMemo(() => stored<string>(`draft.${id}`, "", sessionStorage), [id]);
  const [text, setText] = [draft.use(), draft.set];
  const [params, node] = [{ path: { id } }, stage.scene.nodes.get(stage.view.select ?? "")];
  const revise = useMutation({
    mutationFn: () =>
      body(
        api.PUT("/api/v1/investigations/{id}", {
          params,
          body: { title, incident, query: currentQuery() },
        }),
      ),
    onSuccess: remember,
  });
  const annotate = useMutation({
    mutationFn: () =>
      body(
        api.POST("/api/v1/investigations/{id}/notes", { params, body: { text, node: node?.id } }),
      ),
    onSuccess(changed) {
      remember(changed);
      setText("");
    },
  });
  const isCurrent = saved.query === currentQuery();
  return (
    <>
      <header className="stack">
        <h2 className="subject prose">{title}</h2>
        <p className="muted">
          By {author}, last changed <Time of={updated} />. {isCurrent && "This view is saved."}
        </p>
        {!isCurrent && (
          <div className="row">
            <button onClick={() => revise.mutate()}>Save this view</button>
            <button onClick={() => go(addressOf(saved))}>Back to the saved view</button>
          </div>
        )}
      </header>
      <ol className="plain notes" aria-label="Notes">
        {notes.map((note) => (
          <li key={note.id}>
            <span className="muted">
              {note.author} · <Time of={note.created} />
            </span>
            <p className="prose">{note.text}</p>
            <NodeButton stage={stage} node={stage.scene.nodes.get(note.node ?? "")} />
          </li>
        ))}
      </ol>
      <form
        className="stack"
        onSubmit={(event) => {
          event.preventDefault();
          annotate.mutate();
        }}
      >
        <label>
          <span className="prose">{node ? `A note on ${nameOf(node)}` : "A note"}</span>
          <textarea
            required
            rows={3}
            value={text}
            onChange={(event) => setText(event.target.value)}
          />
        </label>
        <button className="primary" disabled={annotate.isPending}>
          Add note
        </button>
        <Failure error={annotate.error ?? revise.error} />
      </form>
    </>
  );
}

export function Case({ stage, alert }: { stage: Stage; alert?: Enriched }): ReactNode {
  const [id, root] = [stage.view.case, stage.scene.nodes.get([...stage.scene.roots][0] ?? "")];
  const query = useQuery({
    queryKey: ["investigation", id],
    queryFn: () => investigationOf(id!),
    enabled: !!id,
  });
  if (!id)
    return (
      <Unsaved
        title={alert?.alert.title ?? (root ? nameOf(root) : "")}
        incident={alert?.incident}
      />
    );
  return <Awaited query={query}>{(saved) => <Saved stage={stage} saved={saved} />}</Awaited>;
}
