"""Answers questions about a passage, with DistilBERT as it was trained on SQuAD.

samples/run answer [QUESTION PASSAGE]
"""

import sys

import taut
import torch
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

MODEL = "distilbert/distilbert-base-cased-distilled-squad"
LONGEST, LONGEST_ANSWER = 512, 30  # tokens
PASSAGE = (
    "The Forth Bridge carries the railway across the Firth of Forth, west of Edinburgh. It was "
    "designed by John Fowler and Benjamin Baker, and opened in 1890. Its three great cantilevers "
    "are made of steel, which was then a new material for bridges."
)
QUESTIONS = ["When did the bridge open?", "Who designed it?", "What are the cantilevers made of?"]


def main(questions: list[str], passage: str) -> None:
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForQuestionAnswering.from_pretrained(MODEL).eval()
    names = ["input_ids", "attention_mask"]
    engine = taut.build(
        model,
        {name: torch.ones(1, 128, dtype=torch.int64) for name in names},
        shapes=dict.fromkeys(names, ((1, 2), (1, 128), (1, LONGEST))),
        precision="fp16" if taut.query_device().device != "cpu" else "fp32",
    )

    for question in questions:
        text = tokenizer(question, passage, truncation="only_second", return_tensors="pt")
        outputs = engine({name: text[name] for name in names})
        # Each span's score, with its first token down and its last across.
        scores = outputs["start_logits"].T + outputs["end_logits"]
        in_passage = torch.tensor([part == 1 for part in text.sequence_ids()])
        allowed = (in_passage[:, None] & in_passage).triu().tril(LONGEST_ANSWER)
        first, last = divmod(int(scores.where(allowed, -torch.inf).argmax()), len(scores))
        answer = passage[text.token_to_chars(first).start : text.token_to_chars(last).end]
        print(f"{question}\n  {answer}")


if __name__ == "__main__":
    main(*([sys.argv[1]], sys.argv[2]) if len(sys.argv) == 3 else (QUESTIONS, PASSAGE))
