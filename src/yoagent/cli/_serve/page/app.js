// Puts the page together. The address names the open chat, so a reload comes back to it.

import { get, takeToken } from "./api.js";
import { Chat } from "./chat.js";
import { Composer } from "./composer.js";
import { byId, el, icon } from "./dom.js";
import { showMessages, textOf } from "./messages.js";
import { Sidebar, showDrawer, titleOf } from "./sidebar.js";
import { totals } from "./usage.js";

const scroller = byId("scroller");
let chat = new Chat();
let followsEnd = true;
let lastScrollTop = 0;
let wasRunning = false;
let isDrawDue = false;

const composer = new Composer(async (parts, edited) => {
  followsEnd = true;
  const sentTo = chat;
  const wasTaken = await sentTo.send(parts, edited);
  if (wasTaken && sentTo === chat && !location.hash) history.replaceState(null, "", `#chat=${chat.id}`);
  return wasTaken;
});

const sidebar = new Sidebar({
  currentId: () => chat.id,
  onChange: drawSoon,
  onDelete: (id) => id === chat.id && newChat(),
  onProblem: (error) => showProblem(error.message),
});

function showProblem(words) {
  Object.assign(byId("notice"), { textContent: words, hidden: !words });
}

function openFromAddress() {
  chat.close();
  chat = new Chat(new URLSearchParams(location.hash.slice(1)).get("chat"));
  chat.addEventListener("change", drawSoon);
  chat.addEventListener("stored", () => sidebar.refresh());
  chat.addEventListener("problem", ({ detail }) => showProblem(detail));
  [followsEnd, wasRunning] = [true, false];
  showProblem("");
  composer.cancelEdit();
  sidebar.show();
  if (!chat.isNew) chat.load();
  if (matchMedia("(pointer: fine)").matches) composer.focus();
  drawSoon();
}

function newChat() {
  if (location.hash) history.pushState(null, "", location.pathname);
  showDrawer(false);
  openFromAddress();
}

function drawSoon() {
  composer.isRunning = chat.isRunning;
  if (!isDrawDue) requestAnimationFrame(draw);
  isDrawDue = true;
}

function draw() {
  isDrawDue = false;
  const listed = sidebar.chats.find((it) => it.id === chat.id);
  const hadFocus = byId("messages").contains(document.activeElement);
  byId("title").textContent = listed ? titleOf(listed) : chat.isNew ? "New chat" : "";
  document.title = listed ? `${titleOf(listed)} · yoagent` : "yoagent";
  byId("totals").textContent = totals(chat.messages);
  byId("welcome").hidden = !chat.isNew || chat.messages.length > 0;
  showMessages(byId("messages"), chat, (message) => composer.edit(message));

  const hasEnded = wasRunning && !chat.isRunning;
  const lostFocus = hadFocus && !byId("messages").contains(document.activeElement);
  wasRunning = chat.isRunning;
  if (hasEnded) announce(chat.messages.at(-1));
  // The card takes the focus, and not its button, so that a stray Enter approves nothing.
  const question = !chat.isRunning && document.querySelector(".answer:last-child .asking");
  if (question && (lostFocus || (hasEnded && composer.isEmpty))) question.focus({ preventScroll: true });
  else if (lostFocus) composer.focus();
  keepAtEnd();
}

function keepAtEnd() {
  if (followsEnd) scroller.scrollTop = scroller.scrollHeight;
}

/** Tells a screen reader once, at the end, and not at each delta. */
function announce(answer) {
  const words = answer?.metadata?.error ?? (answer ? textOf(answer) : "");
  byId("announcer").textContent = words.slice(0, 2000);
}

function showAgent({ name, description, model, tools }) {
  byId("agent-name").textContent = name ?? "Agent";
  Object.assign(byId("agent-model"), { textContent: model, title: model });
  const welcome = byId("welcome");
  welcome.querySelector("h2").textContent = name ? `Chat with ${name}` : "Start a chat";
  welcome.querySelector("p").textContent = description ?? model;
  const more = tools.length > 12 ? [`${tools.length - 12} more`] : [];
  welcome.querySelector("ul").replaceChildren(...[...tools.slice(0, 12), ...more].map((it) => el("li", it)));
}

function start() {
  takeToken();
  openFromAddress();
  sidebar.refresh();
  get("about").then(showAgent, (error) => showProblem(error.message));
}

scroller.onscroll = () => {
  const isAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
  followsEnd = isAtEnd || (followsEnd && scroller.scrollTop >= lastScrollTop);
  lastScrollTop = scroller.scrollTop;
  byId("latest").hidden = followsEnd;
};

document.onkeydown = (event) => {
  if (byId("dialog").open || event.isComposing) return;
  if (event.key.toLowerCase() === "o" && event.shiftKey && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    newChat();
  } else if (event.key === "Escape") {
    if (document.body.classList.contains("drawer-open")) closeDrawer();
    else if (chat.isRunning) chat.stop();
    else composer.cancelEdit();
  }
};

function closeDrawer() {
  showDrawer(false);
  byId("menu").focus();
}

for (const button of document.querySelectorAll("[data-icon]")) button.prepend(icon(button.dataset.icon));
byId("new-chat").onclick = newChat;
byId("stop").onclick = () => chat.stop();
byId("menu").onclick = () => showDrawer(true);
byId("scrim").onclick = closeDrawer;
byId("latest").onclick = () => scroller.scrollTo({ top: scroller.scrollHeight });
matchMedia("(max-width: 760px)").onchange = () => showDrawer(false);
new ResizeObserver(keepAtEnd).observe(scroller);
window.onhashchange = start;
start();
