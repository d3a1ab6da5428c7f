// The search box, which suggests nodes as the user types. The `/` key focuses it.

import { useQuery } from "@tanstack/react-query";
import { Search } from "lucide-react";
import { type KeyboardEvent, type ReactNode, useEffect, useRef, useState } from "react";
import { api, unwrap } from "../api/client";
import type { Node } from "../api/types";
import { groupBy } from "../collections";
import { navigate, toQueryString } from "../navigation";
import { captionOf } from "../trace/labels";
import { storyUrl } from "../trace/view";
import { isTyping } from "../ui/focus";
import { NodeLine } from "./NodeLine";

const MAX_SUGGESTIONS = 8;
/** The number of matches that are fetched to choose the suggestions from. */
const MAX_CANDIDATES = 200;
const DEBOUNCE_MS = 200;

/**
 * Returns whether the server can answer a search from an index: the text is a number, or has at
 * least three characters and is not just a prefix such as `exe:`.
 */
function canSuggest(text: string): boolean {
  return /^\d+$/.test(text) || (text.length >= 3 && !text.endsWith(":"));
}

/**
 * Picks the suggestions. Nodes that have the text in their own name come first. Nodes that would
 * look the same, such as a shell's forks, are suggested once.
 */
function rankSuggestions(nodes: Node[], text: string): Node[] {
  const lookalikes = groupBy(nodes, (node) => {
    const { title, subtitle } = captionOf(node);
    return [node.host, node.container, title, subtitle].join("\n");
  });
  const representatives = [...lookalikes.values()].map(([first]) => first!);
  const rank = ({ label }: Node): number => (label === text ? 0 : label.includes(text) ? 1 : 2);
  return representatives.sort((a, b) => rank(a) - rank(b)).slice(0, MAX_SUGGESTIONS);
}

export function SearchBox({
  initialText = "",
  isLarge = false,
}: {
  initialText?: string;
  isLarge?: boolean;
}): ReactNode {
  const [text, setText] = useState(initialText);
  const [debouncedText, setDebouncedText] = useState("");
  // This is the suggestion that the arrow keys have reached, or -1 for none.
  const [activeIndex, setActiveIndex] = useState(-1);
  const [isOpen, setOpen] = useState(false);
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => {
    const timer = setTimeout(() => setDebouncedText(text.trim()), DEBOUNCE_MS);
    return () => clearTimeout(timer);
  }, [text]);
  useEffect(() => {
    const focusOnSlash = (event: globalThis.KeyboardEvent): void => {
      if (event.key !== "/" || isTyping(event)) return;
      event.preventDefault();
      input.current?.select();
    };
    addEventListener("keydown", focusOnSlash);
    return () => removeEventListener("keydown", focusOnSlash);
  }, []);
  const isSuggesting = isOpen && canSuggest(debouncedText) && text.trim() !== "";
  const { data, error } = useQuery({
    queryKey: ["suggestions", debouncedText],
    queryFn: ({ signal }) => {
      const query = { query: [debouncedText], limit: MAX_CANDIDATES, timeout: "1s" };
      return unwrap(api.GET("/api/v1/search", { params: { query }, signal }));
    },
    enabled: isSuggesting,
  });
  const nodes = isSuggesting && data ? rankSuggestions(data.nodes, debouncedText) : [];
  const closeAndNavigate = (url: string): void => {
    setOpen(false);
    setActiveIndex(-1);
    navigate(url);
  };
  const onKeyDown = (event: KeyboardEvent): void => {
    if (event.key === "Escape") setOpen(false);
    if (event.key !== "ArrowDown" && event.key !== "ArrowUp") return;
    event.preventDefault();
    setOpen(true);
    setActiveIndex(
      Math.min(Math.max(activeIndex + (event.key === "ArrowUp" ? -1 : 1), -1), nodes.length - 1),
    );
  };
  const footer =
    data && (data.cursor || data.nodes.length > nodes.length)
      ? "Press Enter for all matches"
      : nodes.length === 0 && "Nothing recorded matches";
  return (
    <form
      className={isLarge ? "search large" : "search"}
      role="search"
      onSubmit={(event) => {
        event.preventDefault();
        if (nodes[activeIndex]) closeAndNavigate(storyUrl(nodes[activeIndex].id));
        else if (text.trim()) closeAndNavigate(toQueryString({ q: text.trim() }));
      }}
    >
      <Search />
      <input
        ref={input}
        role="combobox"
        aria-label="Search"
        aria-expanded={nodes.length > 0}
        aria-controls="suggestions"
        aria-autocomplete="list"
        aria-activedescendant={nodes[activeIndex] && `suggestion-${activeIndex}`}
        placeholder="Path, pid, address, hash or command"
        autoFocus={isLarge}
        autoComplete="off"
        spellCheck={false}
        value={text}
        onChange={(event) => {
          setText(event.target.value);
          setActiveIndex(-1);
          setOpen(true);
        }}
        onBlur={() => setOpen(false)}
        onKeyDown={onKeyDown}
      />
      <div
        className="dropdown"
        hidden={!isSuggesting || !(data ?? error)}
        // A press must not take the focus from the input, which would close the list too early.
        onMouseDown={(event) => event.preventDefault()}
      >
        <ul
          id="suggestions"
          role="listbox"
          aria-label="Suggestions"
          className="plain"
          hidden={nodes.length === 0}
        >
          {nodes.map((node, index) => (
            <li
              key={node.id}
              id={`suggestion-${index}`}
              className="line"
              role="option"
              aria-selected={index === activeIndex}
              onClick={() => closeAndNavigate(storyUrl(node.id))}
            >
              <NodeLine node={node} />
            </li>
          ))}
        </ul>
        {(error ?? footer) && <p className="muted prose">{error?.message ?? footer}</p>}
      </div>
    </form>
  );
}
