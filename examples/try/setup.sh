# A larger project would install its requirements here: the network is open.
python3 -m venv --without-pip .venv
echo "made .venv"
