schema: 1
title: GPU Bootcamp
summary: >-
  Find out where a PyTorch program spends its time on a GPU, and win that time back: by profiling, with FP8, with
  more GPUs and nodes, and with kernels of your own. Then serve a model, or port a C or Fortran program. Every lesson has you predict, measure and explain.
prerequisites:
  - For the full lessons, an NVIDIA GPU and the CUDA toolkit. Without them each lesson runs on a CPU and says what it leaves out.
  - NumPy and Matplotlib.
seed: 1234
copyright: 2026 The bootcamp authors
license: Apache-2.0
rules: {image-alt: warning}
data:
  smollm:
    url: https://huggingface.co/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/12fd25f77366fa6b3b4b768ec3050bf629380bac/model.safetensors
    sha256: 5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c
    optional: true
  smollm-tokenizer:
    url: https://huggingface.co/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/12fd25f77366fa6b3b4b768ec3050bf629380bac/tokenizer.json
    sha256: 9ca9acddb6525a194ec8ac7a87f24fbba7232a9a15ffa1af0c1224fcd888e47c
    optional: true
events:
  two-hours:
    title: GPU profiling in two hours
    summary: Time GPU work correctly, annotate a training script, and find its idle time with Nsight Systems.
    agenda: [lab1/01_timing, {break: 5m}, lab1/02_nsight_systems]
  one-day:
    title: GPU Bootcamp in one day
    summary: Profile and repair a training loop, write kernels in Triton, and make a GPT train fast.
    agenda:
      - lab1/01_timing
      - lab1/02_nsight_systems
      - {break: 15m}
      - lab1/03_repair
      - {break: 1h, title: Lunch}
      - lab5/01_roofline
      - {break: 10m}
      - lab5/03_triton
      - {break: 15m}
      - lab6/01_speed
  two-days:
    title: GPU Bootcamp in two days
    summary: Profile and repair a training loop, write kernels, make a GPT train fast, and go on to FP8 and several GPUs.
    agenda:
      - {day: "Day 1: profiles and kernels"}
      - lab1/01_timing
      - lab1/02_nsight_systems
      - {break: 15m}
      - lab1/03_repair
      - {break: 1h, title: Lunch}
      - lab1/04_diagnosis
      - lab5/01_roofline
      - {break: 15m}
      - lab5/02_transpose
      - {break: 10m}
      - lab5/03_triton
      - {day: "Day 2: a GPT, FP8 and several GPUs"}
      - lab6/01_speed
      - {break: 15m}
      - lab2/01_formats
      - lab2/02_tensor_cores
      - {break: 1h, title: Lunch}
      - lab2/03_transformer_layer
      - lab3/01_collectives
      - {break: 15m}
      - lab3/02_data_parallel
  scaling-out:
    title: From one GPU to a cluster
    summary: Build each way of training a GPT on several GPUs, and then run it, profile it and fix it on several nodes.
    agenda:
      - {day: "Day 1: several GPUs"}
      - lab3/01_collectives
      - lab3/02_data_parallel
      - {break: 20m}
      - lab3/03_beyond_one_gpu
      - {break: 1h, title: Lunch}
      - lab3/04_tensor_parallel
      - lab3/05_pipeline
      - {break: 20m}
      - lab3/06_halo
      - lab3/07_diagnosis
      - {day: "Day 2: several nodes"}
      - lab1/01_timing
      - lab1/02_nsight_systems
      - {break: 20m}
      - lab4/01_launching
      - lab4/02_profiling
      - {break: 1h, title: Lunch}
      - lab4/03_scaling_and_failure
      - lab4/04_hangs
      - {break: 20m}
      - lab4/05_resume
      - lab4/06_at_work
  n-ways:
    title: N ways to the GPU
    summary: Take a C or Fortran simulation to the GPU with OpenACC, OpenMP, the standard language and Python.
    agenda:
      - lab7/01_cpu
      - lab7/02_openacc
      - {break: 15m}
      - lab7/03_tuning
      - {break: 1h, title: Lunch}
      - lab7/04_openmp
      - lab7/05_standard
      - {break: 15m}
      - lab7/06_python
      - lab7/07_choosing
  serving:
    title: Serve a model
    summary: Build an inference server with a paged cache and continuous batching, and put it under load.
    agenda:
      - {day: "Day 1: one token"}
      - lab1/01_timing
      - lab5/01_roofline
      - {break: 15m}
      - lab5/03_triton
      - {break: 1h, title: Lunch}
      - lab8/01_phases
      - {break: 15m}
      - lab8/02_one_token
      - {day: "Day 2: many users"}
      - lab8/03_paging
      - {break: 15m}
      - lab8/04_batching
      - {break: 1h, title: Lunch}
      - lab8/05_under_load
      - {break: 15m}
      - lab8/06_at_work
environments:
  pytorch:
    base: nvcr.io/nvidia/cuda:13.0.2-devel-ubuntu24.04
    python: "3.12"
    apt: [python3-pip, python3-dev, openmpi-bin, libopenmpi-dev, cuda-nsight-systems-13-0]
    pip:
      - torch==2.11.0
      - triton==3.6.0
      - numpy==2.5.2
      - matplotlib==3.11.2
      - cupy-cuda13x==14.2.0
      - mpi4py==4.1.2
      - nvidia-nvshmem-cu13==3.4.5
      - transformers==5.17.0
      - aiohttp==3.14.3
      - openai==3.77.0
      - megatron-core==0.16.1
    run:
      # Only for its program, Triton Inference Server. Its Python modules would need NumPy 1.
      - PIP_BREAK_SYSTEM_PACKAGES=1 python3 -m pip install --no-cache-dir --no-deps nvidia-pytriton==0.7.0
      # Transformer Engine, unless the base has it. It is compiled against PyTorch, and later releases need a newer cuBLAS.
      - |
        python3 -m pip show --quiet transformer-engine && exit
        set -e
        wheels=$(python3 -c "import nvidia; print(nvidia.__path__[0])")
        export CPATH="$wheels/cudnn/include:$wheels/nccl/include" NVTE_PYTORCH_FORCE_BUILD=TRUE PIP_BREAK_SYSTEM_PACKAGES=1
        python3 -m pip install --no-cache-dir ninja
        python3 -m pip install --no-cache-dir --no-build-isolation "transformer-engine[pytorch]==2.12.0"
  compilers:
    base: python:3.12-slim-bookworm
    python: "3.12"
    apt: [gcc, g++, gfortran, gcc-offload-nvptx, gdb, make, libtbb-dev, curl]
    pip:
      - numpy==2.5.2
      - matplotlib==3.11.2
      - cuda-toolkit==13.0.2
      - cupy-cuda13x[ctk]==14.2.0
      - cuda-core[cu13]==1.2.0
      - numba-cuda-mlir[cu13]==0.6.0
    run:
      # Nsight Systems and Nsight Compute, unless the base has them.
      - |
        command -v nsys && command -v ncu && exit
        set -e
        curl -fsSL -o /tmp/keyring.deb https://developer.download.nvidia.com/compute/cuda/repos/debian12/x86_64/cuda-keyring_1.1-1_all.deb
        dpkg -i /tmp/keyring.deb
        apt-get update
        apt-get install -y --no-install-recommends cuda-nsight-systems-13-0 cuda-nsight-compute-13-0
        ln -sf /opt/nvidia/nsight-systems/*/target-linux-x64/nsys /opt/nvidia/nsight-compute/*/ncu /usr/local/bin/
ci:
  package: .
  matrix:
    - engine: apptainer
    - {name: nvidia-pytorch, base: "nvcr.io/nvidia/pytorch:26.02-py3", report_only: true}
