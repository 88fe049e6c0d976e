// The list of chats, which is a drawer on a narrow screen.

import { get, request } from "./api.js";
import { byId, el, iconButton } from "./dom.js";

const PAGE = 100;

export const titleOf = (chat) => chat.title || "Untitled";

export function showDrawer(isOpen) {
  document.body.classList.toggle("drawer-open", isOpen);
  document.querySelector("main").inert = isOpen;
  byId("menu").ariaExpanded = String(isOpen);
  if (isOpen) byId("new-chat").focus();
}

function periodOf(chat) {
  const days = (new Date().setHours(24, 0, 0, 0) - chat.updatedAt) / 86_400_000;
  return days <= 1 ? "Today" : days <= 2 ? "Yesterday" : days <= 7 ? "This week" : "Earlier";
}

/** Resolves to null if cancelled, and else to the text of the field, if there is one. */
function ask({ question, detail = "", text, action }) {
  const dialog = byId("dialog");
  const field = Object.assign(dialog.querySelector("input"), { hidden: text === undefined, value: text ?? "" });
  dialog.querySelector("h2").textContent = question;
  dialog.querySelector("p").textContent = detail;
  dialog.querySelector(".primary").textContent = action;
  dialog.returnValue = "";
  dialog.showModal();
  field.select();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue ? field.value : null)));
}

export class Sidebar {
  chats = [];
  #limit = PAGE;
  #shown = "";

  constructor({ currentId, onChange, onDelete, onProblem }) {
    Object.assign(this, { currentId, onChange, onDelete, onProblem });
  }

  async refresh() {
    this.chats = await get(`chats?limit=${this.#limit}`).catch(() => this.chats);
    this.show();
    this.onChange();
  }

  show() {
    const shown = JSON.stringify([this.currentId(), this.chats.map((it) => [it.id, it.title, periodOf(it)])]);
    if (shown === this.#shown) return; // rebuilding it would take the focus away
    this.#shown = shown;
    const nodes = this.chats.flatMap((chat, index) => {
      const startsPeriod = index === 0 || periodOf(chat) !== periodOf(this.chats[index - 1]);
      return [...(startsPeriod ? [el("h2", periodOf(chat))] : []), this.#row(chat)];
    });
    if (!nodes.length) nodes.push(el("p", "Your chats will be listed here."));
    if (this.chats.length === this.#limit && this.#limit < 10 * PAGE) {
      const onclick = () => {
        this.#limit += PAGE;
        this.refresh();
      };
      nodes.push(el("button.link", { onclick }, "Show more"));
    }
    byId("chats").replaceChildren(...nodes);
  }

  #row(chat) {
    const href = `#chat=${encodeURIComponent(chat.id)}`;
    const ariaCurrent = chat.id === this.currentId() ? "page" : null;
    return el(
      "div.row",
      el("a", { href, ariaCurrent, title: titleOf(chat), onclick: () => showDrawer(false) }, titleOf(chat)),
      iconButton("edit", `Rename ${titleOf(chat)}`, () => this.#rename(chat).catch(this.onProblem)),
      iconButton("trash", `Delete ${titleOf(chat)}`, () => this.#delete(chat).catch(this.onProblem)),
    );
  }

  async #rename(chat) {
    const title = await ask({ question: "Rename this chat", text: chat.title, action: "Rename" });
    if (!title?.trim()) return;
    await request("PATCH", `chats/${encodeURIComponent(chat.id)}`, { body: { title } });
    await this.refresh();
  }

  async #delete(chat) {
    const detail = `“${titleOf(chat)}” will be gone for good.`;
    if ((await ask({ question: "Delete this chat?", detail, action: "Delete" })) === null) return;
    await request("DELETE", `chats/${encodeURIComponent(chat.id)}`);
    this.onDelete(chat.id);
    await this.refresh();
  }
}
