// The box in which a message is written, and its attachments.

import { byId, el, iconButton } from "./dom.js";
import { fileNode, textOf } from "./messages.js";

async function filePart(file) {
  const bytes = await file.arrayBuffer();
  let mediaType = file.type || "application/octet-stream";
  try {
    // Browsers know few kinds of source file, and take TypeScript for video.
    const text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
    if (!text.includes("\0") && !/^text\/|pdf$/.test(mediaType)) mediaType = "text/plain";
  } catch {
    // It is not text.
  }
  const url = await new Promise((resolve) => {
    const reader = Object.assign(new FileReader(), { onload: () => resolve(reader.result) });
    reader.readAsDataURL(new Blob([bytes], { type: mediaType }));
  });
  return { type: "file", mediaType, url, filename: file.name };
}

export class Composer {
  #field = byId("prompt");
  #files = [];
  #edited = null;
  #isRunning = false;

  /** `send(parts, edited)` resolves to whether the message was taken. */
  constructor(send) {
    const form = byId("composer");
    form.onsubmit = (event) => {
      event.preventDefault();
      this.#submit(send);
    };
    this.#field.oninput = () => this.#refresh();
    this.#field.onkeydown = (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      form.requestSubmit();
    };
    byId("attach").onclick = () => byId("picker").click();
    byId("cancel-edit").onclick = () => this.cancelEdit();
    byId("picker").onchange = ({ target }) => {
      this.#attach([...target.files]);
      target.value = "";
    };
    const takeFiles = (event, { files }) => {
      if (!files.length) return;
      event.preventDefault();
      this.#attach([...files]);
    };
    this.#field.onpaste = (event) => takeFiles(event, event.clipboardData);
    document.ondrop = (event) => takeFiles(event, event.dataTransfer);
    document.ondragover = (event) => event.preventDefault();
    this.#refresh();
  }

  get isEmpty() {
    return !this.#field.value.trim() && !this.#files.length;
  }

  set isRunning(isRunning) {
    if (!isRunning && document.activeElement === byId("stop")) this.focus();
    this.#isRunning = byId("send").hidden = isRunning;
    byId("stop").hidden = !isRunning;
  }

  focus() {
    this.#field.focus();
  }

  edit(message) {
    this.#fill(textOf(message), message.parts.filter((part) => part.type === "file"), message);
    this.focus();
  }

  cancelEdit() {
    if (this.#edited) this.#fill("", [], null);
  }

  async #submit(send) {
    if (this.isEmpty || this.#isRunning) return;
    const [text, files, edited] = [this.#field.value, this.#files, this.#edited];
    this.#fill("", [], null);
    this.focus();
    const parts = [...files, ...(text.trim() ? [{ type: "text", text }] : [])];
    if (!(await send(parts, edited)) && this.isEmpty) this.#fill(text, files, edited);
  }

  async #attach(files) {
    const added = await Promise.all(files.map(filePart));
    this.#fill(this.#field.value, [...this.#files, ...added], this.#edited);
    this.focus();
  }

  #fill(text, files, edited) {
    [this.#field.value, this.#files, this.#edited] = [text, files, edited];
    const remove = (file) => this.#fill(this.#field.value, files.filter((it) => it !== file), edited);
    const chip = (file) =>
      el("div.removable", fileNode(file), iconButton("cross", `Remove ${file.filename ?? "image"}`, () => remove(file)));
    byId("attached").replaceChildren(...files.map(chip));
    byId("editing").hidden = !edited;
    this.#refresh();
  }

  #refresh() {
    byId("send").disabled = this.isEmpty;
    this.#field.style.height = "auto";
    this.#field.style.height = `${this.#field.scrollHeight}px`;
  }
}
