import json

import numpy as np
import pytest

from examples import topics

SUBJECTS = {"pets": "cat dog kůň fur paw tail", "sky": "sun rain cloud wind snow fog"}


@pytest.mark.exhaustive
def test_a_folder_and_json_lines_give_the_same_subjects(tmp_path, capsys):
    rng, lines = np.random.default_rng(0), []
    for label, words in SUBJECTS.items():
        (tmp_path / label).mkdir()
        for index in range(10):
            text = " ".join(rng.choice(words.split(), 12))
            (tmp_path / label / f"{index}.txt").write_text(text, "utf-8")
            lines.append(json.dumps({"text": text, "label": label}))
    (tmp_path / "posts.jsonl").write_text("\r\n".join(lines) + "\r\n\r\n", "utf-8-sig")

    topics.main([str(tmp_path), "--topics", "2"])
    printed = capsys.readouterr().out
    for words in SUBJECTS.values():  # by LDA, by NMF, and as a cluster
        assert [set(line.split()[1:7]) for line in printed.splitlines()].count(
            set(words.split())
        ) == 3
    topics.main([str(tmp_path / "posts.jsonl"), "--topics", "2", "--label", "label"])
    assert capsys.readouterr().out == printed


def test_a_bad_line_is_named(tmp_path, capsys):
    (tmp_path / "posts.jsonl").write_text('{"text": "fine"}\n{"text": null}\n')
    with pytest.raises(SystemExit):
        topics.main([str(tmp_path / "posts.jsonl")])
    assert "Line 2" in capsys.readouterr().err
