"""Chooses which attachments become notes. The oldest go first, and never one just sent."""

import math
from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile

from yoagent._support.images import image_size
from yoagent.context._record import KINDS, Kind, Load, Record
from yoagent.context._view import Attachment, View
from yoagent.models._quirks.capacity import Capacity, capacity_of
from yoagent.providers._repair import says_something

_BYTES_MARGIN = 0.97  # our count of a request's bytes leaves out JSON's escapes


def droppable(view: View) -> list[Attachment]:
    """The attachments that may become notes, oldest first: all but those the user just sent."""
    just_sent = view.just_sent
    return [it for it in view.attachments if it.position not in just_sent]


def seen(view: View) -> list[Attachment]:
    """The attachments that a model has answered, oldest first."""
    unseen_from = view.unseen_from
    return [it for it in view.attachments if it.position < unseen_from]


def unseen(view: View) -> list[Attachment]:
    """The attachments that no model has answered, oldest first."""
    return view.attachments[len(seen(view)) :]


def of_kind(attachments: Sequence[Attachment], kind: Kind) -> list[Attachment]:
    return [it for it in attachments if it.kind == kind]


def oldest_totalling(attachments: Sequence[Attachment], wire_bytes: float) -> list[Attachment]:
    """The fewest attachments from the start that add up to `wire_bytes`."""
    chosen = []
    for attachment in attachments:
        if wire_bytes <= 0:
            break
        chosen.append(attachment)
        wire_bytes -= attachment.wire_bytes
    return chosen


def longest_side(attachment: Attachment) -> int:
    """A picture's longest side in pixels. 0 for a document, or one that cannot be measured."""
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
    """The attachments that must go for a request to keep to the published and learnt limits.

    Once a limit is passed, room is made down to half of it, so that the prefix seldom changes.
    None is made for new attachments that pass a learnt limit by themselves: it would be in vain.
    So each measure has a soft limit, which only seen attachments give way to, and a hard one.
    """
    published, accepted = capacity_of(view.model), view.accepted(overhead)
    gone = _over_individual_limits(view, published, accepted)
    for kind in KINDS:
        _drop_to_count(gone, view, kind, published, accepted)
    _drop_to_bytes(gone, view, view.load(overhead).bytes, published, accepted)
    return gone


def _over_individual_limits(view: View, published: Capacity, accepted: Load) -> set[Attachment]:
    """The attachments that are too large by themselves, or too many for their message."""
    may_go = droppable(view)
    largest = max(view.learnt.largest_attachment or math.inf, accepted.largest_attachment)
    gone = {it for it in may_go if _is_oversized(it, published) or len(it.block.data) > largest}
    gone.update(it for it in _beyond_message_limits(view, published) if it in may_go)
    return gone


def _drop_to_count(
    gone: set[Attachment], view: View, kind: Kind, published: Capacity, accepted: Load
) -> None:
    """Add attachments of one kind to `gone` until a request has few enough of them."""

    def left(attachments: Sequence[Attachment]) -> list[Attachment]:
        return of_kind(_without(attachments, gone), kind)

    learnt, held = view.learnt, left(view.attachments)
    hard = max(learnt.new_counts.get(kind, math.inf), accepted.count(kind))
    if kind == "image":
        hard = min(hard, _most_images(held, published))
    soft = min(hard, max(learnt.counts.get(kind, math.inf), accepted.count(kind)))
    if len(left(unseen(view))) > soft:
        soft = hard
    if len(held) > soft:
        gone.update(left(seen(view))[: len(held) - math.ceil(soft / 2)])
    if len(left(held)) > hard:
        gone.update(left(droppable(view))[: len(left(held)) - int(hard)])


def _drop_to_bytes(
    gone: set[Attachment], view: View, request_bytes: int, published: Capacity, accepted: Load
) -> None:
    """Add attachments to `gone` until a request of `request_bytes` is small enough."""

    def bytes_left() -> int:
        return request_bytes - sum(it.wire_bytes for it in gone)

    learnt = min(view.learnt.bytes or math.inf, view.learnt.bytes_with_attachments or math.inf)
    hard = published.request_bytes * _BYTES_MARGIN
    soft = min(hard, max(learnt, accepted.bytes))
    if sum(it.wire_bytes for it in _without(unseen(view), gone)) > soft:
        soft = hard
    if bytes_left() > soft:
        gone.update(oldest_totalling(_without(seen(view), gone), bytes_left() - soft / 2))
        gone.update(oldest_totalling(_without(droppable(view), gone), bytes_left() - hard))


def _without(attachments: Sequence[Attachment], gone: set[Attachment]) -> list[Attachment]:
    return [it for it in attachments if it not in gone]


def broken_limit(view: View) -> str | None:
    """The published limit that the attachments break, in words, once all that may go have gone."""
    limits, images = capacity_of(view.model), of_kind(view.attachments, "image")
    for attachment in view.attachments:
        if longest_side(attachment) > limits.image_side:
            return f"pictures of up to {limits.image_side} pixels a side"
        if _is_oversized(attachment, limits):
            return f"{attachment.kind}s of up to {_most_bytes(attachment, limits) / 2**20:g} MB"
    if len(images) > limits.images:
        return f"up to {limits.images} pictures"
    if len(images) > _most_images(images, limits):
        return f"up to {limits.many_images} pictures if any is over {limits.side_among_many} pixels"
    if any(_beyond_message_limits(view, limits)):
        return f"{limits.images_in_message} pictures and {limits.files_in_message} files a message"
    if sum(it.wire_bytes for it in view.attachments) > limits.request_bytes:
        return f"requests of up to {limits.request_bytes / 1e6:g} MB, in base64"
    return None


def _most_bytes(attachment: Attachment, limits: Capacity) -> float:
    return limits.image_bytes if attachment.kind == "image" else limits.file_bytes


def _is_oversized(attachment: Attachment, limits: Capacity) -> bool:
    if len(attachment.block.data) > _most_bytes(attachment, limits):
        return True
    return longest_side(attachment) > limits.image_side


def _most_images(images: Sequence[Attachment], limits: Capacity) -> float:
    if len(images) > limits.many_images and max(map(longest_side, images)) > limits.side_among_many:
        return limits.many_images
    return limits.images


def _beyond_message_limits(view: View, limits: Capacity) -> Iterator[Attachment]:
    """The oldest attachments of each message with too many. All between two replies is one."""
    if limits.images_in_message == limits.files_in_message == math.inf:
        return
    number, numbers = 0, {}
    for position, message in zip(view.positions, view.messages, strict=True):
        number += says_something(message)
        numbers[position] = number
    groups: dict[tuple[int, Kind], list[Attachment]] = {}
    for attachment in view.attachments:
        groups.setdefault((numbers[attachment.position], attachment.kind), []).append(attachment)
    for (_, kind), group in groups.items():
        most = limits.images_in_message if kind == "image" else limits.files_in_message
        if len(group) > most:
            yield from group[: len(group) - int(most)]
