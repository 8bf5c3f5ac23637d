"""A model's scores in plain words, with what to label next."""

from typing import Any

_GRADES = [
    (0.9, "very good"),
    (0.8, "good"),
    (0.6, "usable, if you check its results"),
    (0, "poor"),
]
_ENOUGH_TO_JUDGE = 30


def verdict(scores: dict[str, Any]) -> list[str]:
    objects, f1 = scores["objects"], scores["f1"] or 0
    found = round(objects * (scores["recall"] or 0))
    missed, false = objects - found, scores["predicted"] - found
    low, high = (end or 0 for end in scores["f1_interval"])
    grade = next(word for least, word in _GRADES if f1 >= least)
    sentences = [
        f"On ground that it was not trained on, the model is {grade}: it found {found} of "
        f"{objects} objects and marked {false} that you had not drawn (F1 {f1:.2f}, 95% interval "
        f"{low:.2f} to {high:.2f}; area IoU {scores['iou'] or 0:.2f})."
    ]
    if spread := scores.get("seeds"):
        sentences.append(
            f"Over {len(spread['seeds'])} seeds, F1 is {spread['f1']['mean']:.3f} ± "
            f"{spread['f1']['deviation']:.3f}."
        )
    if objects < _ENOUGH_TO_JUDGE:
        sentences.append(
            f"With only {objects} objects to judge by, this is rough. For a figure to publish, "
            "label new ground and run 'Assess accuracy' there."
        )
    return [*sentences, _advice(scores, missed, false)]


def _advice(scores: dict[str, Any], missed: int, false: int) -> str:
    classes = {name: one["f1"] or 0 for name, one in scores["classes"].items() if one["objects"]}
    weakest = min(classes, key=classes.__getitem__)
    if classes[weakest] < max(classes.values()) - 0.15:
        return (
            f"Next, label more of class '{weakest}', which scores lowest ({classes[weakest]:.2f})."
        )
    if missed + false <= 0.1 * scores["objects"]:
        return (
            "Next, segment with a few areas to review, and label any ground that looks different "
            "from what you have labelled."
        )
    if false > missed:
        return (
            "Next, add labelled areas around things that it mistakes for objects, even empty areas."
        )
    return "Next, label more objects like those that it missed; validation.png shows them."
