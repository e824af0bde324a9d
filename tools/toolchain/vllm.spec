numpy=2.5.4=py313hb5f73ae_0
pip=26.2.1=pyh145f28c_0
python=3.13.16=hf47f18c_102_cp313
pytorch=2.14.1=cpu_mkl_py313_h7b4a8e5_100
uv=0.12.21=h841d291_0
