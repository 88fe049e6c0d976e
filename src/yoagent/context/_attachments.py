"""Chooses which attachments become notes. The oldest go first, and never one just sent."""

import math
from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile

from yoagent._support.images import image_size
from yoagent.context._record import KINDS, Kind, Record
from yoagent.context._view import Attachment, View
from yoagent.models._quirks.capacity import Capacity, capacity_of
from yoagent.providers._repair import says_something

_BYTES_MARGIN = 0.97  # our count of a request's bytes leaves out JSON's escapes


def droppable(view: View) -> list[Attachment]:
    """All but those that the user has just sent, oldest first."""
    just_sent = view.just_sent
    return [it for it in view.attachments if it.position not in just_sent]


def seen(view: View) -> list[Attachment]:
    """Those that a model has answered, oldest first."""
    unseen_from = view.unseen_from
    return [it for it in view.attachments if it.position < unseen_from]


def unseen(view: View) -> list[Attachment]:
    """Those that no model has answered, oldest first."""
    return view.attachments[len(seen(view)) :]


def of_kind(attachments: Sequence[Attachment], kind: Kind) -> list[Attachment]:
    return [it for it in attachments if it.kind == kind]


def oldest_worth(attachments: Sequence[Attachment], wire_bytes: float) -> list[Attachment]:
    """The fewest from the start that add up to `wire_bytes`."""
    chosen = []
    for attachment in attachments:
        if wire_bytes <= 0:
            break
        chosen.append(attachment)
        wire_bytes -= attachment.wire_bytes
    return chosen


def longest_side(attachment: Attachment) -> int:
    """In pixels. 0 for a document, or a picture that cannot be measured."""
    return max(image_size(attachment.block.data) or (0, 0))


def as_notes(view: View, record: Record, chosen: Collection[Attachment]) -> Record:
    """`record`, which restates `view`, with notes in place of the chosen attachments."""
    learnt, end = record.models[view.model_key], len(view.history)
    through, scattered = dict(learnt.notes_through), set(chosen)
    for kind in KINDS:
        if oldest := list(takewhile(scattered.__contains__, of_kind(view.attachments, kind))):
            through[kind] = end - oldest[-1].position, oldest[-1].index
            scattered.difference_update(oldest)
    notes = sorted({*learnt.notes, *((end - it.position, it.index) for it in scattered)})
    return view.with_learnt(record, notes_through=through, notes=tuple(notes))


def over_limits(view: View, overhead: int) -> set[Attachment]:
    """Those that must go for a request to keep to the published limits and the learnt ones.

    Once a limit is passed, room is made down to half of it, so that the prefix seldom changes.
    None is made for new attachments that pass a learnt limit by themselves: it would be in vain.
    """
    known, learnt, accepted = capacity_of(view.model), view.learnt, view.accepted(overhead)
    may_go, old = droppable(view), seen(view)
    largest = max(learnt.largest_attachment or math.inf, accepted.largest_attachment)
    gone = {it for it in may_go if _is_oversized(it, known) or len(it.block.data) > largest}
    gone.update(it for it in _beyond_message_limits(view, known) if it in may_go)

    def left(attachments: Sequence[Attachment]) -> list[Attachment]:
        return [it for it in attachments if it not in gone]

    for kind in KINDS:
        held = of_kind(left(view.attachments), kind)
        firm = max(learnt.new_counts.get(kind, math.inf), accepted.count(kind))
        if kind == "image":
            firm = min(firm, _most_images(held, known))
        most = min(firm, max(learnt.counts.get(kind, math.inf), accepted.count(kind)))
        if len(of_kind(left(unseen(view)), kind)) > most:
            most = firm
        if len(held) > most:
            gone.update(of_kind(left(old), kind)[: len(held) - math.ceil(most / 2)])
        if len(left(held)) > firm:
            gone.update(of_kind(left(may_go), kind)[: len(left(held)) - int(firm)])

    def bytes_left() -> int:
        return view.load(overhead).bytes - sum(it.wire_bytes for it in gone)

    firm = known.request_bytes * _BYTES_MARGIN
    believed = min(learnt.bytes or math.inf, learnt.bytes_with_attachments or math.inf)
    most = min(firm, max(believed, accepted.bytes))
    if sum(it.wire_bytes for it in left(unseen(view))) > most:
        most = firm
    if bytes_left() > most:
        gone.update(oldest_worth(left(old), bytes_left() - most / 2))
        gone.update(oldest_worth(left(may_go), bytes_left() - firm))
    return gone


def broken_limit(view: View) -> str | None:
    """The published limit that the attachments break, in words, once all that may go have gone."""
    known, images = capacity_of(view.model), of_kind(view.attachments, "image")
    for attachment in view.attachments:
        if longest_side(attachment) > known.image_side:
            return f"pictures of up to {known.image_side} pixels a side"
        if _is_oversized(attachment, known):
            return f"{attachment.kind}s of up to {_most_bytes(attachment, known) / 2**20:g} MB"
    if len(images) > known.images:
        return f"up to {known.images} pictures"
    if len(images) > _most_images(images, known):
        return f"up to {known.many_images} pictures if any is over {known.side_among_many} pixels"
    if any(_beyond_message_limits(view, known)):
        return f"{known.images_in_message} pictures and {known.files_in_message} files a message"
    if sum(it.wire_bytes for it in view.attachments) > known.request_bytes:
        return f"requests of up to {known.request_bytes / 1e6:g} MB, in base64"
    return None


def _most_bytes(attachment: Attachment, known: Capacity) -> float:
    return known.image_bytes if attachment.kind == "image" else known.file_bytes


def _is_oversized(attachment: Attachment, known: Capacity) -> bool:
    if len(attachment.block.data) > _most_bytes(attachment, known):
        return True
    return longest_side(attachment) > known.image_side


def _most_images(images: Sequence[Attachment], known: Capacity) -> float:
    if len(images) > known.many_images and max(map(longest_side, images)) > known.side_among_many:
        return known.many_images
    return known.images


def _beyond_message_limits(view: View, known: Capacity) -> Iterator[Attachment]:
    """The oldest of each message that has too many. All between two replies is one message."""
    if known.images_in_message == known.files_in_message == math.inf:
        return
    number, numbers = 0, {}
    for position, message in zip(view.positions, view.messages, strict=True):
        number += says_something(message)
        numbers[position] = number
    groups: dict[tuple[int, Kind], list[Attachment]] = {}
    for attachment in view.attachments:
        groups.setdefault((numbers[attachment.position], attachment.kind), []).append(attachment)
    for (_, kind), group in groups.items():
        most = known.images_in_message if kind == "image" else known.files_in_message
        if len(group) > most:
            yield from group[: len(group) - int(most)]
