"""Tables with labels, categories and gaps, and labelled fields."""

import shlex

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge


@pytest.fixture
def birds(shell, rng):
    table = pd.DataFrame(rng.normal(size=(60, 2)), columns=["bill", "wing"])
    table.insert(0, "ring", [f"r{row}" for row in range(60)])
    table["species"] = rng.choice(["Adelie", "Gentoo", "Chinstrap"], 60)
    table["home island"] = rng.choice(["Biscoe", "Dream"], 60)
    table["mass"] = table["bill"] + 3 * (table["species"] == "Gentoo") + rng.normal(0, 0.1, 60)
    table.to_csv("birds.csv", index=False)
    return table


@pytest.mark.parametrize("command", ["fit regression", "stats"])
def test_commands_say_what_they_read(shell, birds, command):
    printed = " ".join(shell(f"{command} birds.csv mass -o m").split())
    assert "birds.csv: 60 samples" in printed
    assert "Input columns 'bill', 'wing' Target columns 'mass'" in printed
    assert "Label columns 'ring', 'species', 'home island'" in printed


def test_the_hint_on_categories_works_when_followed(shell, birds):
    command = "fit regression birds.csv mass --alpha 0.1 -o m"
    (hint,) = (line for line in shell(command).splitlines() if "--categories" in line)
    assert shlex.split(hint.partition("add ")[2]) == ["--categories", "species,home island"]
    assert "--categories" not in shell(f"{command} {hint.partition('add ')[2]}")

    encoded = pd.get_dummies(birds.drop(columns=["ring", "mass"]))
    expected = Ridge(0.1).fit(encoded, birds["mass"]).predict(encoded)
    gentoo = birds["species"] == "Gentoo"
    birds[gentoo].iloc[:, ::-1].to_csv("new.csv", index=False)
    shell("apply m new.csv -o out.csv")
    assert_allclose(pd.read_csv("out.csv")["mass"], expected[gentoo])
    assert "%" in shell("report m birds.csv")
    birds.assign(species="Emperor").to_csv("new.csv", index=False)
    assert "'Emperor'" in shell.error("apply m new.csv -o out.csv")
    assert "'colour'" in shell.error(f"{command} --categories colour")
