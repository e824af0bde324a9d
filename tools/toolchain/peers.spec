llama.cpp=9222=cpu_mkl_h261e0c4_0
numpy=2.5.4=py312he827f4e_0
python=3.12.15=h5f976f7_2_cpython
