from helpers import run_python_process


def test_doctor_passes_on_this_installation():
    process = run_python_process("-m", "mmtline", "doctor")
    assert process.returncode == 0, process.stdout
    assert "ok    both models" in process.stdout


def test_doctor_reports_a_failing_import_with_its_remedy(tmp_path):
    (tmp_path / "cv2.py").write_text("raise ImportError('libGL.so.1: cannot open shared object file')")
    process = run_python_process("-m", "mmtline", "doctor", env=dict(PYTHONPATH=str(tmp_path)))
    assert process.returncode == 1
    assert "libGL.so.1" in process.stdout
    assert "opencv-python-headless" in process.stdout
