// Questions to the operator.

import { Refusal, useToken } from "./api.js";
import { h } from "./dom.js";
import { sentence } from "./format.js";

export const explain = (error) =>
  error instanceof Refusal ? sentence(error.message) : "The daemon did not answer.";

/** Show a form until `submit` succeeds or the operator cancels. Resolves to whether it succeeded. */
export function ask({ title, content, confirm, submit, problem = "" }) {
  const message = h("p.problem", { role: "alert" }, problem);
  const button = h("button.primary", confirm);
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const form = h("form", h("h2", title), content, message, h("div.row", cancel, button));
  const dialog = h("dialog", { "aria-label": title }, form);
  form.onsubmit = async (event) => {
    event.preventDefault();
    button.disabled = true;
    try {
      await submit(new FormData(form));
      dialog.close("done");
    } catch (error) {
      message.textContent = explain(error);
      button.disabled = false;
    }
  };
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "done");
    };
  });
}

export const askToken = (roles) =>
  ask({
    title: roles.includes("reader") ? "Sign in" : "Unlock the operator's actions",
    content: [
      h(
        "p.muted",
        "The token is in the file “token” in the daemon's storage folder, or in its http.token_file.",
      ),
      h(
        "label",
        "Token",
        h("input", { name: "token", type: "password", required: true, autocomplete: "off" }),
      ),
    ],
    confirm: "Use token",
    submit: (form) => useToken(form.get("token").trim(), roles),
  });
