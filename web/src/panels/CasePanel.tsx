// The Case panel, which saves the current view as an investigation and collects notes on it.

import { useMutation, useQuery } from "@tanstack/react-query";
import { type ReactNode, useMemo, useState } from "react";
import { api, queryClient, unwrap } from "../api/client";
import type { EnrichedAlert, Investigation } from "../api/types";
import { fetchInvestigation, investigationUrl } from "../investigations";
import { navigate } from "../navigation";
import { storedValue } from "../storage";
import { Time } from "../time/Time";
import { nameOf } from "../trace/labels";
import type { TraceState } from "../trace/state";
import { parseView, updateView, viewUrl } from "../trace/view";
import { moveFocus } from "../ui/focus";
import { ErrorMessage, QueryResult } from "../ui/States";
import { NodeButton } from "./NodeButton";

/**
 * Returns the query string that an investigation stores for the current view. The investigation's
 * own id and the open panel are left out.
 */
function currentViewQuery(): string {
  return viewUrl({ ...parseView(location.search), case: undefined, panel: "story" }).slice(1);
}

function updateCache(investigation: Investigation): void {
  queryClient.setQueryData(["investigation", investigation.id], investigation);
}

function NewInvestigation({
  defaultTitle,
  incident,
}: {
  defaultTitle: string;
  incident?: string | null;
}): ReactNode {
  const [title, setTitle] = useState(defaultTitle);
  const save = useMutation({
    mutationFn: () =>
      unwrap(
        api.POST("/api/v1/investigations", {
          body: { title, incident, query: currentViewQuery() },
        }),
      ),
    onSuccess(investigation) {
      updateCache(investigation);
      updateView({ case: investigation.id }, "replace");
      moveFocus("textarea");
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
      <ErrorMessage error={save.error} />
    </form>
  );
}

function SavedInvestigation({
  trace,
  investigation,
}: {
  trace: TraceState;
  investigation: Investigation;
}): ReactNode {
  const { id, title, incident, author, updated, notes } = investigation;
  // The draft outlives this component, since choosing the node for a note opens another panel.
  const draft = useMemo(() => storedValue<string>(`draft.${id}`, "", sessionStorage), [id]);
  const text = draft.use();
  const params = { path: { id } };
  const node = trace.merged.nodes.get(trace.view.select ?? "");
  const saveView = useMutation({
    mutationFn: () =>
      unwrap(
        api.PUT("/api/v1/investigations/{id}", {
          params,
          body: { title, incident, query: currentViewQuery() },
        }),
      ),
    onSuccess: updateCache,
  });
  const addNote = useMutation({
    mutationFn: () =>
      unwrap(
        api.POST("/api/v1/investigations/{id}/notes", { params, body: { text, node: node?.id } }),
      ),
    onSuccess(withNote) {
      updateCache(withNote);
      draft.set("");
    },
  });
  const isViewSaved = investigation.query === currentViewQuery();
  return (
    <>
      <header className="stack">
        <h2 className="subject prose">{title}</h2>
        <p className="muted">
          By {author}, last changed <Time value={updated} />. {isViewSaved && "This view is saved."}
        </p>
        {!isViewSaved && (
          <div className="row">
            <button onClick={() => saveView.mutate()}>Save this view</button>
            <button onClick={() => navigate(investigationUrl(investigation))}>
              Back to the saved view
            </button>
          </div>
        )}
      </header>
      <ol className="plain notes" aria-label="Notes">
        {notes.map((note) => (
          <li key={note.id}>
            <span className="muted">
              {note.author} · <Time value={note.created} />
            </span>
            <p className="prose">{note.text}</p>
            <NodeButton trace={trace} node={trace.merged.nodes.get(note.node ?? "")} />
          </li>
        ))}
      </ol>
      <form
        className="stack"
        onSubmit={(event) => {
          event.preventDefault();
          addNote.mutate();
        }}
      >
        <label>
          <span className="prose">{node ? `A note on ${nameOf(node)}` : "A note"}</span>
          <textarea
            required
            rows={3}
            value={text}
            onChange={(event) => draft.set(event.target.value)}
          />
        </label>
        <button className="primary" disabled={addNote.isPending}>
          Add note
        </button>
        <ErrorMessage error={addNote.error ?? saveView.error} />
      </form>
    </>
  );
}

export function CasePanel({
  trace,
  alert,
}: {
  trace: TraceState;
  alert?: EnrichedAlert;
}): ReactNode {
  const id = trace.view.case;
  const root = trace.merged.nodes.get([...trace.merged.roots][0] ?? "");
  const query = useQuery({
    queryKey: ["investigation", id],
    queryFn: () => fetchInvestigation(id!),
    enabled: !!id,
  });
  if (!id) {
    const title = alert?.alert.title ?? (root ? nameOf(root) : "");
    return <NewInvestigation defaultTitle={title} incident={alert?.incident} />;
  }
  return (
    <QueryResult query={query}>
      {(investigation) => <SavedInvestigation trace={trace} investigation={investigation} />}
    </QueryResult>
  );
}
