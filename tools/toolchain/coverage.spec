gcovr=8.3=pyhd8ed1ab_0
python=3.12.15=h5f976f7_2_cpython
