"""What a build does where there is no GPU to use, whether or not it has CUDA."""

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


def test_cuda_without_a_gpu_is_refused_once_and_never_falls_back(run):
    message = run.refusal("run.device=cuda", ranks=2, env=NO_GPU)
    assert message.count('run.device = "cuda", but ') == 1
    assert not run.folder.exists()


def test_auto_trains_on_the_cpu_and_says_why(run):
    message = run.train("run.device=auto", ranks=2, env=NO_GPU)
    assert message.count("auto chose this device because ") == 1
    assert run.resolved()["run"]["device"] == "cpu"
    assert run.saved_steps() == [10]
