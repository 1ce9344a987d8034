import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from nextact.errors import InputError
from nextact.models.language.names import embed_names


@pytest.fixture
def folder(tiny, tmp_path):
    return shutil.copytree(tiny("bert"), tmp_path / "model")


def configure(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("pointer", ["none", "config", "shards", "adapter"])
def test_pickled_weights_are_refused(folder, pointer):
    weights = load_file(folder / "model.safetensors")
    name = "adapter_model.bin" if pointer in ("config", "adapter") else "pytorch_model.bin"
    torch.save(weights, folder / name)
    if pointer == "config":
        configure(folder, transformers_weights=name)
    elif pointer == "adapter":
        (folder / "adapter_config.json").write_text("{}")
    else:
        (folder / "model.safetensors").unlink()
    if pointer == "shards":
        index = {"metadata": {}, "weight_map": dict.fromkeys(weights, name)}
        (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    with pytest.raises(InputError, match="safetensors"):
        embed_names(["cut"], folder)


def test_a_models_own_code_is_not_run(folder, tmp_path):
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    own = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    configure(folder, model_type="own", auto_map=own)
    with pytest.raises(InputError, match="custom code"):
        embed_names(["cut"], folder)
    assert not (tmp_path / "ran").exists()


def test_a_configuration_cannot_choose_a_kernel(tiny, folder):
    configure(folder, attn_implementation="not a kernel")
    assert embed_names(["cut"], folder) == pytest.approx(embed_names(["cut"], tiny("bert")))


def test_missing_weights_are_not_drawn_at_random(folder):
    weights = load_file(folder / "model.safetensors")
    kept = {name: w.clone() for name, w in weights.items() if "query" not in name}
    save_file(kept, folder / "model.safetensors")
    with pytest.raises(InputError, match=r"no weights for .*query"):
        embed_names(["cut"], folder)


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
def test_a_damaged_file_gives_one_clear_error(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:50])
    with pytest.raises(InputError, match="Cannot open the model"):
        embed_names(["cut"], folder)


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(InputError, match="nowhere"):
        embed_names(["cut"], tmp_path / "nowhere")
