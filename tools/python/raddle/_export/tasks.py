"""The heads that a model can be exported with."""

from dataclasses import dataclass
from typing import Literal

# One label for each token of the input, for each row, for each token of the decoder, or a span's two ends.
Labels = Literal["tokens", "rows", "targets", "span"]


@dataclass(frozen=True)
class Task:
    auto_class: str
    # The table in the transformers library that gives each model type's class for this task.
    table: str
    labels: Labels | None = None


def head(auto_class: str, table: str, labels: Labels | None = None) -> Task:
    return Task(f"AutoModelFor{auto_class}", f"MODEL_FOR_{table}_MAPPING_NAMES", labels)


# Where a class serves several tasks, the first counts.
TASKS = {
    "seq2seq": head("Seq2SeqLM", "SEQ_TO_SEQ_CAUSAL_LM", "targets"),
    "speech-seq2seq": head("SpeechSeq2Seq", "SPEECH_SEQ_2_SEQ", "targets"),
    "causal-lm": head("CausalLM", "CAUSAL_LM", "tokens"),
    "masked-lm": head("MaskedLM", "MASKED_LM", "tokens"),
    "text-classification": head("SequenceClassification", "SEQUENCE_CLASSIFICATION", "rows"),
    "token-classification": head("TokenClassification", "TOKEN_CLASSIFICATION", "tokens"),
    "question-answering": head("QuestionAnswering", "QUESTION_ANSWERING", "span"),
    "image-classification": head("ImageClassification", "IMAGE_CLASSIFICATION", "rows"),
    "image-segmentation": head("SemanticSegmentation", "SEMANTIC_SEGMENTATION"),
    "object-detection": head("ObjectDetection", "OBJECT_DETECTION"),
    "audio-classification": head("AudioClassification", "AUDIO_CLASSIFICATION", "rows"),
    "ctc": head("CTC", "CTC"),
    "features": Task("AutoModel", "MODEL_MAPPING_NAMES"),
}
