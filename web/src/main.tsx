// The entry point of the explorer, Backtrail's web interface.

import { QueryClientProvider } from "@tanstack/react-query";
import { createRoot } from "react-dom/client";
import { queryClient, signIn } from "./api/client";
import { App } from "./App";
import "./styles/base.css";
import "./styles/controls.css";
import "./styles/pages.css";
import "./styles/trace.css";

/**
 * Signs in with the token in the URL's fragment, if there is one. The token is removed from the
 * URL, because URLs get shared.
 */
function signInFromLink(): void {
  const linkToken = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!linkToken) return;
  history.replaceState(null, "", location.pathname + location.search);
  signIn(linkToken.replace(/[^\w-]/g, "?"));
}

signInFromLink();
addEventListener("hashchange", signInFromLink);
createRoot(document.getElementById("root")!).render(
  <QueryClientProvider client={queryClient}>
    <App />
  </QueryClientProvider>,
);
