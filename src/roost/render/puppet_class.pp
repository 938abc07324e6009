# Written by roost from the pool file. Change that file, and render again.
#
# @summary Makes this host a member of the pool.
#
# @param host
#   The host's name in the pool file. Never take it from a fact that the host chooses:
#   a worker could then ask for a manager's signing key.
# @param group
#   For a host that the pool file does not list.
# @param secrets
#   Where the machine that compiles catalogs has the state directory's secrets/groups.
# @param replace
#   Set an old HTCondor set-up aside.
class roost (
  Pattern[/\A[A-Za-z0-9][A-Za-z0-9._-]*\z/] $host = $trusted['certname'],
  Optional[String[1]] $group = undef,
  String[1] $secrets = roost::pool()['secrets'],
  Boolean $replace = false,
) {
  $groups = roost::pool()['groups']
  $node = $host.downcase
  $own = ([$group] + $groups.keys.filter |$each| { $node in $groups[$each]['hosts'] }).filter |$each| { $each }[0]
  unless $own and $groups[$own] {
    fail("${node} is in none of the groups ${groups.keys.join(', ')}. List it in the pool file and render again, or set roost::host or roost::group.")
  }

  $home = '/var/lib/roost/puppet'
  $from = if $groups[$own]['secrets_by_host'] { "${secrets}/${own}/${node}" } else { "${secrets}/${own}" }
  $options = "--bundle ${home}/bundle --secrets ${home}/secrets --name ${node}${if $replace { ' --replace' }}"
  $apply = "sh ${home}/bundle/roost-host apply ${options}"

  file {
    default:
      ensure => directory,
      owner  => 'root',
      backup => false,
      before => Exec['roost-apply'];
    '/var/lib/roost':
      mode => '0755';
    $home:
      mode => '0700';
    "${home}/secrets":
      mode    => '0700',
      recurse => true,
      purge   => true;
    "${home}/bundle":
      source  => "puppet:///modules/roost/${own}",
      recurse => true,
      purge   => true,
      force   => true;
  }

  $groups[$own]['secrets'].each |$secret| {
    file { "${home}/secrets/${secret}":
      ensure    => file,
      content   => Sensitive(binary_file("${from}/${secret}")),
      owner     => 'root',
      mode      => '0600',
      show_diff => false,
      backup    => false,
      before    => Exec['roost-apply'],
    }
  }

  # Installs and reconfigures. Where a setting needs a restart, the node first lets its jobs finish.
  # A host that failed to join has all its files, so only the mark keeps the next run from passing it.
  exec { 'roost-apply':
    command   => "rm -f ${home}/joined && ${apply} && touch ${home}/joined",
    unless    => "test -e ${home}/joined && ${apply} --check",
    provider  => shell,
    path      => '/usr/sbin:/usr/bin:/sbin:/bin',
    timeout   => 0,
    logoutput => true,
  }
}
