import json

import pytest

from unabridged.core.ledger.quoting import quote
from unabridged.core.secrets import mask_secrets

FILLER = "a1B2c3D4" * 5


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("key {} here", f"sk-ant-{FILLER}"),
        ("é {} é", f"ghp_{FILLER}"),
        ("{}", "AKIA" + "ABCD2345" * 2),
        ("Authorization: Bearer {}", FILLER),
        ("curl -H 'x-api-key: {}'", FILLER),
        ("https://a.example/v1?alt=sse&access_token={}&b=1", FILLER),
        ("aws_secret_access_key = {}\n", FILLER),
        ("postgres://app:{}@db/main", "tulips"),
        ("export DB_PASSWORD={}\n", "tulipsandroses"),
        ('{{"api_key": "{}"}}', "tulips4roses"),
        ("before {} after", "-----BEGIN RSA PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY-----"),
    ],
)
def test_a_secret_is_masked_and_its_surroundings_stay(template, secret):
    line_breaks = "\n" * secret.count("\n")
    assert mask_secrets(template.format(secret)) == template.format(f"[secret]{line_breaks}")


@pytest.mark.parametrize(
    "code",
    [
        "token = next_token(stream2)",
        "API_KEY=$OTHER_VARIABLE",
        'password: "<your password>"',
        "commit 4be01c7f4be01c7f4be01c7f4be01c7f4be01c7f",
        "https://a.example:8080/path@v2",
        "task-list-with-a-rather-long-name \ud83d",
    ],
)
def test_code_is_left_alone(code):
    assert mask_secrets(code) == code


FORMS = r"""password: X
  db_password: X # the old one
- password: "X"
12→  password: X
config.yml:3:  secret: X
{user: bob, password: X}
pass: X
**Password:** X
password: |⏎  X⏎user: bob
export db_password=X
DB_PASS=X
DB_PASSWORD_PROD='X'
PGPASSWORD=X psql -h db
MYSQL_PWD=X mysql
SSHPASS=X sshpass -e ssh a
GITHUB_TOKEN=X
$env:DB_PASSWORD = "X"
ENV DB_PASSWORD X
${DB_PASSWORD:-X}
password = X
spring.datasource.password=X
//registry.example/:_authToken=X
api_key: X
client_secret=X&grant_type=code
Server=db;User Id=sa;Password=X;
Uid=sa;Pwd=X;Encrypt=yes
host=db password=X dbname=main
jdbc:mysql://db/main?user=a&password=X&ssl=true
mount -o username=a,password=X,domain=b
redis://:X@cache:6379
app:X@tcp(db:3306)/main
mysql -u root -pX main
mysqldump -p'X' main
["mysql", "-u", "root", "-pX"]
curl -u a:X https://a.example
curl -s -H "A: b; c" --user 'a:X' https://a.example
tool --password=X --verbose
tool --db-password X --verbose
["tool", "--password", "X"]
java -Ddb.password=X -jar a.jar
keytool -storepass X
sshpass -p X ssh a
docker login -u a -p X
mongosh -u a -p X
redis-cli -h cache -a X ping
sqlcmd -U sa -P 'X'
ldapsearch -D cn=a -w X
smbclient //a/b -U a%X
openssl rsa -passin pass:X
htpasswd -bc .htpasswd bob X
echo X | sudo -S ls
echo "X" | docker login --password-stdin
sqlplus scott/X@db
machine a.example login bob password X
machine a.example⏎  login bob⏎  password X⏎
db.example:5432:main:bob:X
*:*:*:bob:X
requirepass X
{"user": "bob", "password": "X"}
{"dbPass":"X"}
{'passwd': 'X'}
'password' => 'X',
<password>X</password>
<add key="DbPassword" value="X"/>
<user name="bob" password="X"/>
- name: DB_PASSWORD⏎  value: X⏎
{"name": "DB_PASSWORD", "value": "X"}
define('DB_PASSWORD', 'X');
os.environ["DB_PASSWORD"] = "X"
password: str = "X"
password := "X"
connect(user="bob", password="X")
get(url, auth=("bob", "X"))
source.setPassword("X");
CREATE USER bob IDENTIFIED BY 'X';
ALTER ROLE bob WITH PASSWORD 'X';
the password is "X"
Use password: X to log in
Log in with password: X, then wait
curl https://a.example \⏎  -u a:X
first⏎password: X⏎user: bob"""


@pytest.mark.parametrize("form", FORMS.replace("X", "\0").split("\n"))
def test_an_ordinary_password_is_masked_however_deeply_it_is_escaped(form):
    for password in (
        "tulip",
        "hunter2",
        "Tr0ub4dor!x",
        "s3cr@t#1",
        "größe",
        "supersecret",
        "4711a",
    ):
        text, expected = (form.replace("⏎", "\n").replace("\0", x) for x in (password, "[secret]"))
        for _ in range(2 if "\\" in form else 3):
            assert mask_secrets(text) == expected
            assert mask_secrets(expected) == expected
            text, expected = (json.dumps({"command": each}) for each in (text, expected))


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("db:\n  password: {}\n  user: bob", "correct horse battery"),
        ('password = "{}"', "it's a horse"),
        ('{{"password": "{}"}}', 'tu\\"lip'),
        ("DB_PASSWORD={}", "a.b(c"),
        ("DB_PASSWORD={}", "password"),
        ("password: {}", "123456"),
        ('password = """{}"""', "tulip"),
        ("Server=db;Password={};User=a", "correct horse"),
        ("password: {}", "correct.horse"),
        ("password: {}", "my_password"),
        ("Password={};", "Tr0ub(4dor"),
        ("STRIPE_KEY={}", "tulipsandroses"),
        ('password="{}"', "+tulip4"),
        ("password: {}", "x" * 500),
        ("Authorization: Basic {}", "YTpi"),
        ('{{"Authorization": "Basic {}"}}', "Ym9iOnR1bGlw"),
        ("`psql postgres://app:{}…`", "tul"),
        ("`git push {}…`", "ghp_a1B2c3"),
    ],
)
def test_a_password_of_any_look_is_masked_whole(template, secret):
    assert mask_secrets(template.format(secret)) == template.format("[secret]")


CODE = r"""def login(user: str, password: str) -> None:
password: string;
	Password string
self.password = password
connect(user=user, password=password)
Password: cfg.Password,
Password: newPassword,
password = os.environ["DB_PASSWORD"]
password = getpass("Password: ")
const password = await ask();
if password == other:
password: ${{ secrets.DB_PASSWORD }}
password: "{{ vault_password }}"
password=""
"password": null
password_file: /run/secrets/db
:param password: the password to use
the password is wrong
mysql -u root -p main
mysql -p"$DB_PASSWORD"
mysql -e 'select 1' && mkdir -pv out
docker run --name mysql -p3306:3306 mysql
docker run -u 1000:1000 image
docker login --password-stdin
psql --no-password main
curl -u "$USER:$TOKEN" https://a.example
postgres://app:${PASSWORD}@db
--- PASS: TestLogin (0.01s)
pass: 12, fail: 0
bypass=always
The first pass: parse the file
usage: login <user> <password> [options]
{META_KEY: request.version}
PWD=/home/bob
max_tokens: 4096
token: identifier
main.go:1234:5:undefined:name"""


@pytest.mark.parametrize("code", CODE.split("\n"))
def test_code_about_passwords_stays_readable(code):
    assert mask_secrets(code) == code
    assert mask_secrets(json.dumps(code)) == json.dumps(code)


@pytest.mark.parametrize(
    "pasted",
    [
        "password: tulip",
        "curl -s https://a.example -u bob:tulip",
        "-----BEGIN PRIVATE KEY-----\n" + "tulip\n" * 9 + "-----END PRIVATE KEY-----",
    ],
)
def test_no_cut_of_a_quote_parts_a_secret_from_what_gives_it_away(pasted):
    for after in range(60):
        text = f"{'é word ' * 200}{pasted}{' é' * after} end"
        quoted = mask_secrets(quote(text, 400))
        assert "tulip" not in quoted and quoted.endswith('end"')
