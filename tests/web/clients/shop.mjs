// What both clients' tests need of the shop in tests/support/shop.py, which two workers serve.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";

export const workers = process.env.SHOP_URLS.split(" ");
export const headers = { "x-user": "ada" };
export const unique = randomUUID;
export const PNG = "iVBORw0KGgo=";

export function openGate(name) {
  writeFileSync(`${process.env.SHOP_FOLDER}/${name}`, "");
}

export function timesRefunded(order) {
  const log = `${process.env.SHOP_FOLDER}/refunds`;
  const orders = existsSync(log) ? readFileSync(log, "utf8").split("\n") : [];
  return orders.filter((it) => it === order).length;
}

export async function until(condition) {
  const deadline = Date.now() + 30_000;
  while (!condition()) {
    assert.ok(Date.now() < deadline, `Timed out waiting for ${condition}`);
    await setTimeout(5);
  }
}

export async function stop(worker, id) {
  const response = await fetch(`${worker}/chats/${id}/stop`, { method: "POST", headers });
  assert.deepEqual(await response.json(), { stopped: true });
}
