gguf=0.17.1=pyhc364b38_1
grpcio=1.78.1=py312h39ee1c6_0
llguidance=1.7.0=py310hc9716df_0
numpy=2.5.4=py312he827f4e_0
pytest=9.1.1=pyhc364b38_2
python=3.12.15=h5f976f7_2_cpython
pytorch=2.10.0=cpu_mkl_py312_hca44ed5_103
transformers=5.17.0=pyhcf101f3_0
