// Builds the page's nodes. A string always becomes a text node, so nothing here can make markup.

export const byId = (id) => document.getElementById(id);

/** `el("a.note", {href}, "text", node)`. Properties may be left out, and so may falsy children. */
export function el(name, ...rest) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  if (rest[0]?.constructor === Object) Object.assign(node, rest.shift());
  for (const child of rest.flat()) if (child) node.append(child);
  return node;
}

/** Gives `parent` these children. Those that stay are not moved, so they keep focus and selection. */
export function setChildren(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.childNodes]) if (!wanted.has(child)) child.remove();
  let next = parent.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
}

const ICONS = {
  alert: "M12 8v5M12 16.5v.01M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18",
  arrow: "M5 12h14M13 6l6 6-6 6",
  check: "M5 12.5l4.5 4.5L19 7.5",
  chevron: "M9 6l6 6-6 6",
  clip: "M20 11.5l-7.8 7.8a5 5 0 0 1-7-7l8-8a3.3 3.3 0 0 1 4.7 4.7l-7.9 7.9a1.6 1.6 0 0 1-2.3-2.3L15 7.3",
  copy: "M11 9h7a2 2 0 0 1 2 2v7a2 2 0 0 1-2 2h-7a2 2 0 0 1-2-2v-7a2 2 0 0 1 2-2M5.5 15A2 2 0 0 1 4 13V6a2 2 0 0 1 2-2h7a2 2 0 0 1 2 1.5",
  cross: "M7 7l10 10M17 7L7 17",
  down: "M12 5v14M6 13l6 6 6-6",
  edit: "M4 20l1-4.5L16 4.5a2 2 0 0 1 3 0l.5.5a2 2 0 0 1 0 3L8.5 19zM14 7l3 3",
  file: "M14 3H7a2 2 0 0 0-2 2v14a2 2 0 0 0 2 2h10a2 2 0 0 0 2-2V8zM14 3v5h5",
  menu: "M4 7h16M4 12h16M4 17h10",
  plus: "M12 5v14M5 12h14",
  redo: "M19.5 12a7.5 7.5 0 1 1-2.5-5.6L19.5 9M19.5 4v5h-5",
  shield: "M12 3l7 3v5.5c0 4.3-2.8 7.7-7 9.5-4.2-1.8-7-5.2-7-9.5V6zM12 8.5v4M12 15.5v.01",
  spinner: "M20 12a8 8 0 1 1-8-8",
  stop: "M8.5 8.5h7v7h-7z",
  trash: "M4 7h16M9 7V4.5h6V7M6.5 7l1 13h9l1-13",
  up: "M12 19V5M6 11l6-6 6 6",
};

export function icon(name) {
  const make = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const svg = make("svg");
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("class", `icon icon-${name}`);
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(make("path")).setAttribute("d", ICONS[name]);
  return svg;
}

export function iconButton(name, label, onclick) {
  return el("button.icon-button", { type: "button", ariaLabel: label, title: label, onclick }, icon(name));
}

export function copyButton(label, getText) {
  const button = iconButton("copy", label, async () => {
    await navigator.clipboard.writeText(getText());
    button.replaceChildren(icon("check"));
    setTimeout(() => button.replaceChildren(icon("copy")), 1200);
  });
  return button;
}

/** A link, if `address` is one that is safe to follow. Nothing is fetched until it is clicked. */
export function link(address, ...children) {
  let url;
  try {
    url = new URL(address);
  } catch {
    return el("span", children);
  }
  if (!["http:", "https:", "mailto:"].includes(url.protocol)) return el("span", children);
  const properties = { href: url.href, title: url.href, target: "_blank", rel: "noopener noreferrer" };
  return el("a", properties, children);
}
