schema: 1
title: GPU Bootcamp
summary: >-
  Find out where a PyTorch program spends its time on a GPU, and win that time back: by profiling, with FP8, with
  more GPUs and nodes, and with kernels of your own. Every lesson has you predict, measure and explain.
prerequisites:
  - You have written a training loop in PyTorch. No CUDA programming is needed, but lab 5 expects you to read a little C++.
  - PyTorch 2.11 or newer, NumPy and Matplotlib. Lab 5 also needs Triton and g++.
  - For the full lessons, an NVIDIA GPU, CuPy, and the CUDA toolkit's nvcc, nsys, ncu and compute-sanitizer. Without them each lesson runs on a CPU and says what it leaves out.
seed: 1234
copyright: 2026 The bootcamp authors
license: Apache-2.0
environments:
  pytorch:
    base: nvcr.io/nvidia/pytorch:26.02-py3
    python: "3.12"
    pip: [torch==2.13.0, matplotlib==3.11.2, numpy==2.4.6, cupy-cuda13x==14.2.0]
ci:
  package: .
