import { QueryClientProvider } from "@tanstack/react-query";
import { createRoot } from "react-dom/client";
import { queries, signIn } from "./api/client";
import { App } from "./App";
import "./styles/base.css";
import "./styles/controls.css";
import "./styles/pages.css";
import "./styles/trace.css";

/** A sign-in link's token must not stay in the address, which gets shared. */
function takeToken(): void {
  const secret = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!secret) return;
  history.replaceState(null, "", location.pathname + location.search);
  signIn(secret.replace(/[^\w-]/g, "?"));
}

takeToken();
addEventListener("hashchange", takeToken);
createRoot(document.getElementById("root")!).render(
  <QueryClientProvider client={queries}>
    <App />
  </QueryClientProvider>,
);
