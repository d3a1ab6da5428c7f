// The page that asks for an API token, and says why the server refused the previous one.

import { type ReactNode, useState } from "react";
import { signIn, signInError } from "./api/client";
import { useTitle } from "./navigation";
import { ErrorMessage } from "./ui/States";

export function SignIn(): ReactNode {
  const [enteredToken, setEnteredToken] = useState("");
  const errorMessage = signInError.use();
  useTitle("Sign in");
  return (
    <main className="sign-in">
      <form
        className="card stack"
        onSubmit={(event) => {
          event.preventDefault();
          signIn(enteredToken.trim());
        }}
      >
        <h1 className="brand">
          <img src="icon.svg" alt="" width="32" height="32" />
          Sign in to Backtrail
        </h1>
        {errorMessage && <ErrorMessage error={new Error(errorMessage)} />}
        <label>
          Token
          <input
            type="password"
            autoFocus
            autoComplete="current-password"
            required
            pattern="\s*\w+\s*"
            title="A token starts with bt_"
            value={enteredToken}
            onChange={(event) => setEnteredToken(event.target.value)}
          />
        </label>
        <button className="primary">Sign in</button>
        <p className="muted">Ask an admin for one, or on the server run</p>
        <pre>backtrail token create NAME --role analyst</pre>
      </form>
    </main>
  );
}
