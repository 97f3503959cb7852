"""What a run folder or an export gives when it is named as a MODEL."""

import json
import shutil

import h5py
import pytest

from program import WRONG_INPUT, megatrain


def damage_a_weight(checkpoint) -> None:
    with h5py.File(checkpoint, "r+") as file:
        file["model/layers/1/attention/key/weight"][0, 0] += 1


def test_a_run_whose_newest_weights_are_damaged_gives_its_newest_sound_ones(workspace, run):
    run.train("checkpoint.every=4", "data.valid_fraction=0")
    sound, folder = shutil.copy(run.checkpoint(4), workspace.folder / "sound.h5"), workspace.folder
    run.checkpoint(10).write_bytes(run.checkpoint(10).read_bytes()[:100])
    damage_a_weight(run.checkpoint(8))
    before = {path: path.read_bytes() for path in run.folder.glob("checkpoints/*")}

    results = []
    for name, model in (("of-run", run.folder), ("of-file", sound)):
        told = megatrain("embed", model, workspace.fasta, "--output", folder / f"{name}.h5", ranks=2).stderr
        megatrain("export", model, folder / name)
        with h5py.File(folder / f"{name}.h5") as file:
            weights = (folder / name / "model.safetensors").read_bytes()
            results.append((file["embeddings"][()].tolist(), weights, file.attrs["model"].decode(), told))
    (*of_run, path, told), (*of_file, _, _) = results
    assert of_run == of_file
    assert path == str(run.checkpoint(4))
    assert [told.count(f"{run.checkpoint(step)}: the checkpoint is damaged") for step in (10, 8)] == [1, 1]
    assert {path: path.read_bytes() for path in run.folder.glob("checkpoints/*")} == before

    told = megatrain("export", run.checkpoint(8), folder / "no", status=WRONG_INPUT).stderr
    assert "layers/1/attention/key/weight fails its checksum" in told
    damage_a_weight(run.checkpoint(4))
    assert "has no sound checkpoint" in megatrain("export", run.folder, folder / "no", status=WRONG_INPUT).stderr
    assert not (folder / "no").exists()


@pytest.mark.parametrize(("preset", "role"), [("gpt2", "end"), ("roberta-base", "mask")])
def test_a_special_id_that_was_chosen_survives_export_and_import(workspace, preset, role):
    first, folder = workspace.run("first", f"model.preset={preset}", "run.steps=1"), workspace.folder / "exported"
    first.train(f"model.special.{role}=30")
    megatrain("export", first.folder, folder)
    assert (
        json.loads((folder / "config.json").read_text())[{"end": "eos_token_id", "mask": "mask_token_id"}[role]] == 30
    )

    second = workspace.run("second", f"model.from={folder}", "run.steps=1")
    second.train()
    special = [run.resolved()["model"]["special"] for run in (first, second)]
    assert special[0] == special[1]
    assert special[1][role] == 30


def test_a_rotary_model_that_trained_past_its_context_is_used_at_that_length(workspace):
    run, folder = workspace.run("run", "model.preset=esm2-8m", "model.context=20", "run.steps=1"), workspace.folder
    run.train()
    megatrain("export", run.folder, folder / "exported")
    protein = workspace.write("long.fasta", ">long\n" + "MKV" * 20)
    for model in (run.folder, folder / "exported"):
        assert "longer than" not in megatrain("score", model, protein).stderr
        assert "Give 4 to 64" in megatrain("score", model, protein, "--context=65", status=WRONG_INPUT).stderr


def test_an_hdf5_file_of_another_kind_is_not_called_damaged(workspace):
    other = workspace.folder / "embeddings.h5"
    h5py.File(other, "w").close()
    message = megatrain("export", other, workspace.folder / "no", status=WRONG_INPUT, ranks=2).stderr
    assert message.count(f"{other}: is an HDF5 file, but not a megatrain checkpoint.") == 1
